"""The radial-basis warp from a photograph to the mean shape's frame (section III-B.1)."""

import numpy as np

from fundus_detector.arrays import Array


def warp(points: Array, shapes: Array, target: Array) -> Array:
    """(shapes, n, 2): where (n, 2) points go when each of the shapes is laid on `target`.

    The basis is the distance itself, with an affine part, which stays tame far from the shape.
    """
    count = len(target)
    known = _terms(shapes, shapes)
    system = np.zeros((len(shapes), count + 3, count + 3))
    system[:, :count] = known
    system[:, count:, :count] = known[..., count:].transpose(0, 2, 1)
    # Two points of a shape may coincide, and the system must still have a solution.
    system[:, range(count), range(count)] = -0.01
    weights = np.linalg.solve(system, np.pad(target, ((0, 3), (0, 0)))[None])
    terms = _terms(points.astype(np.float32)[None], shapes.astype(np.float32))
    return np.asarray(terms @ weights.astype(np.float32))


def _terms(points: Array, shapes: Array) -> Array:
    """(shapes, points, 16 + 3): the distance to each point of the shape, then x, y and 1."""
    x, y = points[:, None, :, 0], points[:, None, :, 1]
    terms = np.ones((len(shapes), shapes.shape[1] + 3, points.shape[1]), points.dtype)
    np.sqrt((x - shapes[..., :1]) ** 2 + (y - shapes[..., 1:]) ** 2, out=terms[:, :-3])
    terms[:, -3:-2], terms[:, -2:-1] = x, y
    return terms.transpose(0, 2, 1)
