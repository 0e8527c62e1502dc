"""The optimisation loop, with checkpoints."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fundus_detector.network.training.feed import feed
from fundus_detector.network.training.lighting import Random
from fundus_detector.network.training.losses import Batch
from fundus_detector.network.training.samples import Sample
from fundus_detector.network.training.weights import export, restore

_CHECKPOINT_EVERY = 200
_STEPS_FOR_STATISTICS = range(1, 7)


@dataclass(frozen=True)
class Course:
    """What one network is taught."""

    kind: Callable[..., nn.Module]
    shape: tuple[int, int]
    """Of the pictures that it takes in use."""
    draw: Callable[[Random], Sample]
    loss: Callable[[Any, Batch], dict[str, Tensor]]
    steps: int
    start: Path | None = None
    """An ONNX file to carry on from, in place of the pretrained backbone."""
    rate: float = 1.5e-3
    """The peak learning rate."""
    name: str = ""
    """A checkpoint counts only for a course of the same name."""


def learn(course: Course, onnx: Path, say: Callable[[str], None]) -> None:
    """Train a network and write it to `onnx`, carrying on from a checkpoint beside that."""
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    checkpoint, steps = onnx.with_suffix(".pt"), course.steps
    saved = torch.load(checkpoint, map_location=device) if checkpoint.exists() else None
    if saved and saved.get("course") != course.name:
        say(f"{checkpoint.name} is of other labels or another start, so it is not used.")
        saved = None
    network = course.kind(pretrained=not (saved or course.start))
    if course.start and not saved:
        batches = feed(course.draw, _STEPS_FOR_STATISTICS, torch.device("cpu"))
        restore(network, course.start, torch.cat([batch["input"] for batch in batches]))
    network.to(device, memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.04, fused=True)
    if saved:
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
    losses: dict[str, list[Tensor]] = defaultdict(list)
    left = range(saved["done"] + 1 if saved else 1, steps + 1)
    for step, batch in zip(left, feed(course.draw, left, device), strict=True):
        share = min(1, step / 100) * (0.505 + 0.495 * math.cos(math.pi * step / steps))
        optimiser.param_groups[0]["lr"] = course.rate * share
        terms = course.loss(network(batch["input"]), batch)
        optimiser.zero_grad()
        torch.autograd.backward(list(terms.values()))
        nn.utils.clip_grad_norm_(network.parameters(), 10)
        optimiser.step()
        for name, term in terms.items():
            losses[name].append(term.detach())
        if step % _CHECKPOINT_EVERY == 0 or step == steps:
            state = {
                "course": course.name,
                "network": network.state_dict(),
                "optimiser": optimiser.state_dict(),
                "done": step,
            }
            torch.save(state, partial := checkpoint.with_suffix(".partial"))
            partial.replace(checkpoint)
            means = (f"{name} {torch.stack(seen).mean():.3f}" for name, seen in losses.items())
            say(f"{checkpoint.stem} {step}/{steps}: {' '.join(means)}")
            losses.clear()
    export(network.cpu(), course.shape, onnx)
