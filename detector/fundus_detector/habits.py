"""Where a set's labellers put the disc's point, which need not be the centre of its outline."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fundus_detector.arrays import Array
from fundus_detector.labels import Label, Reader, read_mask

_FEWEST = 20
_SAME_POINT = 0.4
"""In pixels. A point that was worked out from the outline says nothing of anyone's habit."""


def disc_offsets(labels: Iterable[Label], read: Reader) -> dict[str, Array]:
    """For each source with a habit: the mean step from outline's centre to point, as published.

    Only the `train` split counts.
    """
    steps = defaultdict(list)
    for label in labels:
        if label.split == "train" and label.disc and label.disc_mask and not label.model_labelled:
            centre = mask_centre(read_mask(label.disc_mask, read))
            if math.dist(label.disc, centre) > _SAME_POINT:
                steps[label.source].append((label.disc - centre) * label.published_scale)
    return {source: np.mean(rows, axis=0) for source, rows in steps.items() if len(rows) >= _FEWEST}


def without_offset(label: Label, offsets: dict[str, Array]) -> Label:
    """The label with its disc's point moved to where the outline's centre would be."""
    if label.disc is None or label.source not in offsets:
        return label
    x, y = (label.disc - offsets[label.source] / label.published_scale).tolist()
    return replace(label, disc=(x, y))


def mask_centre(mask: Array) -> Array:
    """The x and y of a mask's centroid; NaN if it is empty."""
    rows, columns = np.nonzero(mask)
    return np.array([columns.mean(), rows.mean()]) if len(rows) else np.full(2, np.nan)
