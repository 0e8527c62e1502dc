"""The optimisation loop, with checkpoints."""

import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fundus_detector.network.training.export import export
from fundus_detector.network.training.feed import feed
from fundus_detector.network.training.lighting import Random
from fundus_detector.network.training.losses import Batch
from fundus_detector.network.training.samples import Sample

_CHECKPOINT_EVERY = 200


def learn(
    kind: Callable[..., nn.Module],
    draw: Callable[[Random], Sample],
    loss: Callable[[Any, Batch], dict[str, Tensor]],
    steps: int,
    shape: tuple[int, int],
    onnx: Path,
    say: Callable[[str], None],
) -> None:
    """Train for `steps` batches and write `onnx`, carrying on from a checkpoint beside it."""
    torch.manual_seed(0)
    checkpoint = onnx.with_suffix(".pt")
    network = kind(pretrained=not checkpoint.exists())
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device, memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.04, fused=True)
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        done = saved["done"]
    totals: dict[str, Tensor | float] = defaultdict(float)
    left = range(done + 1, steps + 1)
    for step, batch in zip(left, feed(draw, left, device), strict=True):
        rate = 1.5e-3 * min(1, step / 100) * (0.505 + 0.495 * math.cos(math.pi * step / steps))
        optimiser.param_groups[0]["lr"] = rate
        terms = loss(network(batch["input"]), batch)
        optimiser.zero_grad()
        torch.autograd.backward(list(terms.values()))
        nn.utils.clip_grad_norm_(network.parameters(), 10)
        optimiser.step()
        for name, term in terms.items():
            totals[name] += term.detach() / _CHECKPOINT_EVERY
        if step % _CHECKPOINT_EVERY == 0 or step == steps:
            state = {
                "network": network.state_dict(),
                "optimiser": optimiser.state_dict(),
                "done": step,
            }
            torch.save(state, partial := checkpoint.with_suffix(".partial"))
            partial.replace(checkpoint)
            losses = " ".join(f"{name} {total:.3f}" for name, total in totals.items())
            say(f"{checkpoint.stem} {step}/{steps}: {losses}")
            totals.clear()
    export(network.cpu(), shape, onnx)
