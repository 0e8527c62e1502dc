"""What each network is asked to get right. Answers that are NaN teach nothing."""

import torch
from torch import Tensor
from torch.nn import functional

from fundus_detector.network.views import CLOSE_UP, MACULA_STRIDE, OVERVIEW_STRIDE, cell_centres

Batch = dict[str, Tensor]


def scout_loss(outputs: tuple[Tensor, Tensor, Tensor], batch: Batch) -> dict[str, Tensor]:
    """A squared error makes the direction's length say how sure it is."""
    maps, facts, sizes = outputs
    direction, span = batch["direction"], batch["span"]
    return _placing_loss(maps, facts, batch) | {
        "direction": 6 * _mean((sizes[:, :2] - direction.nan_to_num()) ** 2, direction),
        "span": 4 * _mean((sizes[:, 2] - span.log().nan_to_num()).abs(), span),
    }


def locator_loss(outputs: tuple[Tensor, Tensor, Tensor], batch: Batch) -> dict[str, Tensor]:
    maps, facts, sizes = outputs
    reach, diameter = batch["reach"], batch["diameter"]
    return _placing_loss(maps, facts, batch) | {
        "reach": 8 * _mean((sizes[:, :2] - reach.nan_to_num()).abs(), reach),
        "size": 2 * _mean((sizes[:, 2] - diameter.log().nan_to_num()).abs(), diameter),
    }


def _placing_loss(maps: Tensor, facts: Tensor, batch: Batch) -> dict[str, Tensor]:
    cells = _cells(maps, OVERVIEW_STRIDE)
    points, truth = batch["points"], batch["facts"]
    wrong = functional.binary_cross_entropy_with_logits(facts, truth.nan_to_num(), reduction="none")
    return {
        "heat": 2 * _mean(_surprise(maps, points, cells, 4.5), points[..., 0]),
        "point": 0.15 * _miss(maps.exp(), points, cells),
        "facts": 3 * _mean(wrong, truth),
    }


def refiner_loss(maps: Tensor, batch: Batch) -> dict[str, Tensor]:
    logits = functional.interpolate(maps, CLOSE_UP, mode="bilinear")[:, 0]
    found, mask, known = logits.sigmoid(), batch["mask"].nan_to_num(), batch["mask"].isfinite()
    shared = (found * mask).sum((1, 2))
    overlap = shared / ((found * known + mask).sum((1, 2)) - shared + 1)
    wrong = functional.binary_cross_entropy_with_logits(
        logits, mask, known.float(), reduction="none"
    )
    wrong, outlined = wrong.mean((1, 2)), batch["mask"].nanmean((1, 2))
    spread = found / (found.sum((1, 2), keepdim=True) + 1e-3)
    return {
        "mask": _mean(10 * wrong + 5 * (1 - overlap), outlined),
        "centre": 0.08 * _miss(spread, batch["disc"], _cells(found, 1)),
    }


def pinpointer_loss(maps: Tensor, batch: Batch) -> dict[str, Tensor]:
    cells, points = _cells(maps, MACULA_STRIDE), batch["points"]
    return {
        "heat": _surprise(maps, points, cells, 2.2).mean(),
        "point": 0.5 * _miss(maps.exp(), points, cells),
    }


def assessor_loss(logits: Tensor, batch: Batch) -> dict[str, Tensor]:
    answers = batch["answers"]
    wrong = functional.binary_cross_entropy_with_logits(
        logits, answers.nan_to_num(), reduction="none"
    )
    return {
        "accepted": _mean(wrong[:, 0], answers[:, 0]),
        "grades": 4 * _mean(wrong[:, 1:3], answers[:, 1:3]),
        "clear": _mean(wrong[:, 3], answers[:, 3]),
        "flaws": 2 * _mean(wrong[:, 4:], answers[:, 4:]),
    }


def tracer_loss(maps: Tensor, batch: Batch) -> dict[str, Tensor]:
    masks, rows = batch["masks"], batch["rows"]
    wrong = functional.binary_cross_entropy_with_logits(
        maps[:, 1:], masks.nan_to_num(), reduction="none", pos_weight=maps.new_full([], 2.0)
    )
    offsets = _cells(maps.mT, 1)[:, None] - rows.nan_to_num()[:, None]
    surprise = -((-(offsets**2)).softmax(1) * maps[:, 0].log_softmax(1)).sum(1)
    return {
        "arch": _mean(surprise, rows),
        "veins": 10 * _mean(wrong[:, 0], masks[:, 0]),
        "vessels": 3 * _mean(wrong[:, 1], masks[:, 1]),
    }


def _cells(maps: Tensor, stride: int) -> Tensor:
    return maps.new_tensor(cell_centres(maps.shape[-1], stride))


def _mean(values: Tensor, answers: Tensor) -> Tensor:
    known = answers.isfinite()
    return (values * known).sum() / known.sum().clamp(min=1)


def _surprise(log_heat: Tensor, points: Tensor, cells: Tensor, sigma: float) -> Tensor:
    """Cross-entropy of a heat map against a Gaussian round the point."""
    across, down = (
        (-0.5 * ((cells - points.nan_to_num()[..., None]) / sigma) ** 2).softmax(-1).unbind(-2)
    )
    return -(down[..., :, None] * across[..., None, :] * log_heat).sum((-2, -1))


def _miss(heat: Tensor, points: Tensor, cells: Tensor) -> Tensor:
    """Mean distance of the heat's centre from the point; damped, since some labels are far off."""
    centres = torch.stack([(heat.sum(-2) * cells).sum(-1), (heat.sum(-1) * cells).sum(-1)], -1)
    distance = (((centres - points.nan_to_num()) ** 2).sum(-1) + 0.05).sqrt()
    return _mean(6 * torch.log1p(distance / 6), points[..., 0])
