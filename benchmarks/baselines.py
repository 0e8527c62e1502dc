"""The peers' architectures as ONNX, with untrained weights, which take just as long to run."""

from pathlib import Path

FOLDER = Path(__file__).parent / "models"
SIZES = {"efficientnet": 350, "unet": 512}


def model_file(name):
    """Built on first use, which needs the train extra."""
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        import torch

        FOLDER.mkdir(exist_ok=True)
        example = torch.zeros(1, 3, SIZES[name], SIZES[name])
        torch.onnx.export(
            _build(name).eval(),
            (example,),
            path,
            input_names=["x"],
            external_data=False,
            verbose=False,
        )
    return path


def _build(name):
    import timm
    import torch
    from torch import nn

    if name == "efficientnet":
        return timm.create_model("efficientnet_b3", num_classes=4)

    def block(inputs, outputs):
        convolutions = (nn.Conv2d(n, outputs, 3, padding=1) for n in (inputs, outputs))
        return nn.Sequential(*(layer for one in convolutions for layer in (one, nn.ReLU())))

    class UNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = timm.create_model("resnet50", features_only=True)
            widths = zip(
                (2048 + 1024, 256 + 512, 128 + 256, 64 + 64, 32),
                (256, 128, 64, 32, 16),
                strict=True,
            )
            self.decoder = nn.ModuleList(block(*pair) for pair in widths)
            self.head = nn.Conv2d(16, 2, 1)

        def forward(self, x):
            *skips, x = self.encoder(x)
            for stage in self.decoder:
                x = nn.functional.interpolate(x, scale_factor=2)
                x = stage(torch.cat([x, skips.pop()], 1) if skips else x)
            return self.head(x)

    return UNet()
