"""The networks: MobileNetV4-conv-small (Qin et al. 2024) under a thin feature pyramid."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from fundus_detector.network.views import FLAWS

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
_CHANNELS = (32, 64, 96, 128)
"""Of the backbone's stages, at strides 4, 8, 16 and 32."""


def _separable(width: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(width, width, kernel, padding=kernel // 2, groups=width, bias=False),
        nn.Conv2d(width, width, 1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(inplace=True),
    )


class _Pyramid(nn.Module):
    """Merges the backbone's stages `finest` to `coarsest` at the stride of the finest."""

    def __init__(self, finest: int, coarsest: int, width: int, *, pretrained: bool) -> None:
        super().__init__()
        parts = dict(timm.create_model(BACKBONE, pretrained=pretrained).named_children())
        self.stem = nn.Sequential(parts["conv_stem"], parts["bn1"])
        self.stages = nn.ModuleList(list(parts["blocks"].children())[: coarsest + 1])
        used = _CHANNELS[finest : coarsest + 1][::-1]
        self.lateral = nn.ModuleList(nn.Conv2d(channels, width, 1) for channels in used)
        self.merge = nn.ModuleList(
            _separable(width, 5 if level == 0 else 3) for level in range(len(used))
        )

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Takes (n, rows, columns, 3); gives the merged and the coarsest features."""
        features = [self.stem(pictures.permute(0, 3, 1, 2))]
        for stage in self.stages:
            features.append(stage(features[-1]))
        merged = None
        for lateral, merge, stage in zip(self.lateral, self.merge, features[::-1], strict=False):
            level = lateral(stage)
            if merged is not None:
                level = level + functional.interpolate(merged, scale_factor=2, mode="bilinear")
            merged = merge(level)
        assert merged is not None
        return merged, features[-1]


class Locator(nn.Module):
    """Sees the whole field.

    `maps` are log heat maps of disc and fovea. `facts` are the logits of: disc in view, fovea in
    view, right eye, and a fundus at all. `sizes` are the step from disc to fovea, and the log of
    the disc's diameter, in field widths.

    The scout has the same layers. Its third fact is whether the subject is an eye, and its sizes
    are the direction from disc to fovea and the log of their distance.
    """

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.pyramid = _Pyramid(1, 3, 64, pretrained=pretrained)
        self.maps = nn.Conv2d(64, 2, 3, padding=1)
        self.widen = nn.Sequential(nn.Conv2d(128, 256, 1), nn.BatchNorm2d(256), nn.ReLU())
        self.summary = nn.Sequential(nn.Linear(256 + 2 * 64, 128), nn.ReLU(), nn.Linear(128, 7))
        self.usual_sizes = nn.Buffer(torch.tensor([0, 0, -1.9]), persistent=False)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        merged, coarsest = self.pyramid(pictures)
        maps = self.maps(merged).flatten(2).float().log_softmax(2)
        at_landmarks = maps.detach().exp() @ merged.flatten(2).transpose(1, 2)
        overall = self.widen(coarsest).mean((2, 3))
        summary = self.summary(torch.cat([overall, at_landmarks.flatten(1)], 1)).float()
        sizes = summary[:, 4:] * 0.25 + self.usual_sizes
        return maps.unflatten(2, merged.shape[2:]), summary[:, :4], sizes


class _Mapper(nn.Module):
    """A network that gives nothing but maps."""

    pyramid: _Pyramid
    maps: nn.Module

    def forward(self, pictures: Tensor) -> Tensor:
        maps: Tensor = self.maps(self.pyramid(pictures)[0]).float()
        return maps


class Refiner(_Mapper):
    """Sees the disc close up. Gives logits of its mask."""

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.pyramid = _Pyramid(0, 3, 48, pretrained=pretrained)
        self.maps = nn.Conv2d(48, 1, 3, padding=1)


class Pinpointer(_Mapper):
    """Sees the macula close up. Gives a log heat map of the fovea."""

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.pyramid = _Pyramid(0, 2, 48, pretrained=pretrained)
        self.maps = nn.Conv2d(48, 1, 3, padding=1)

    def forward(self, pictures: Tensor) -> Tensor:
        maps = super().forward(pictures)
        return maps.flatten(2).log_softmax(2).view_as(maps)


class Tracer(_Mapper):
    """Sees half the arch, unrolled. Gives logits of the arch, of veins and of all vessels."""

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.pyramid = _Pyramid(0, 2, 48, pretrained=pretrained)
        self.maps = nn.Sequential(nn.Conv2d(48, 3 * 4, 3, padding=1), nn.PixelShuffle(2))


class Assessor(nn.Module):
    """Sees the field as it was exposed. Gives logits of the answers that `clarity_sample` lists."""

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.backbone = timm.create_model(
            BACKBONE, pretrained=pretrained, features_only=True, out_indices=[4]
        )
        self.answers = nn.Sequential(nn.Dropout(0.3), nn.Linear(960, 4 + len(FLAWS)))

    def forward(self, pictures: Tensor) -> Tensor:
        (features,) = self.backbone(pictures.permute(0, 3, 1, 2))
        answers: Tensor = self.answers(features.mean((2, 3)))
        return answers
