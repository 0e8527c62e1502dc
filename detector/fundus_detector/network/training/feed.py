"""Batches of samples, on the device that learns from them."""

import os
from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader

from fundus_detector.network.training.lighting import Random
from fundus_detector.network.training.losses import Batch
from fundus_detector.network.training.samples import Sample

FRESH = 16
"""The samples that are drawn for each step."""
_REPEATED, _REMEMBERED_STEPS = 48, 200


def feed(draw: Callable[[Random], Sample], steps: range, device: torch.device) -> Iterator[Batch]:
    """A step's fresh samples depend only on its number and on that of the last."""
    on_gpu = device.type == "cuda"
    workers = max(0, len(os.sched_getaffinity(0)) - 2) if on_gpu else 0
    loader: DataLoader[int] = DataLoader(
        steps,
        batch_size=None,
        collate_fn=partial(_fresh, draw, steps.stop - 1),
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
        worker_init_fn=lambda _: cv2.setNumThreads(1),
        pin_memory=on_gpu,
    )
    batches = (
        {name: values.to(device, non_blocking=True) for name, values in batch.items()}
        for batch in loader
    )
    return with_repeats(batches) if on_gpu else batches


def _fresh(draw: Callable[[Random], Sample], last: int, step: int) -> Batch:
    random = np.random.default_rng([last, step])
    samples = [draw(random) for _ in range(FRESH)]
    return {
        name: torch.from_numpy(np.array([sample[name] for sample in samples], np.float32))
        for name in samples[0]
    }


def with_repeats(batches: Iterator[Batch]) -> Iterator[Batch]:
    """A GPU learns faster than the cores can draw, so each batch is filled with recent samples."""
    kept: Batch = {}
    room = FRESH * _REMEMBERED_STEPS
    for count, batch in enumerate(batches):
        kept = kept or {name: new.new_empty(room, *new.shape[1:]) for name, new in batch.items()}
        start, filled = count * FRESH % room, min(room, (count + 1) * FRESH)
        again = torch.randint(filled, [_REPEATED], device=batch["input"].device)
        for name, new in batch.items():
            kept[name][start : start + FRESH] = new
        yield {name: torch.cat([new, kept[name][again]]) for name, new in batch.items()}
