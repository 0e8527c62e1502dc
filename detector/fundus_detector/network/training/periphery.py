"""Wide fields, made from 45° photographs by drawing a periphery round them."""

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels
from fundus_detector.network.training.examples import Example
from fundus_detector.network.training.lighting import Random, as_pixels, cloud, distances
from fundus_detector.network.views import SQUARE
from fundus_detector.transform import Transform


def widen(example: Example, matrix: Array, size: int, random: Random) -> Pixels:
    """The example through a (2, 3) matrix that shrinks it, with retina beyond its own field.

    The periphery is the photograph's own texture, without its landmarks, and drawn vessels. The
    whole is then lit afresh, so that no seam gives the pole away.
    """
    side = round(SQUARE * np.sqrt(abs(np.linalg.det(matrix[:, :2]))))
    enlarge = Transform.reduction(SQUARE / side)
    small = cv2.resize(example.square, (side, side), interpolation=cv2.INTER_AREA)
    inside = example.field.core.transformed(enlarge.inverse).mask(side, side)
    depth = cv2.distanceTransform(np.pad(inside, 1), cv2.DIST_L2, 3)[1:-1, 1:-1, None]
    own = np.minimum(depth / (0.07 * side), 1)
    plain = own.copy()
    for point, radius in ((example.disc, 0.5), (example.fovea, 0.35)):
        away = distances((side, side), point / SQUARE - 0.5, radius * example.likely_span / SQUARE)
        plain *= (3 * away - 2).clip(0, 1)
    detail = (small + np.float32(4)) / (_mean_around(small, plain, side / 12) + 4) - 1
    detail *= random.uniform(0.9, 1.8)

    frame, margin = (size, size), side // 6
    tile = (detail * plain)[margin:-margin, margin:-margin] * random.uniform(0.3, 1)
    tiling = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 360), random.uniform(1, 2))
    texture = cv2.warpAffine(tile, tiling, frame, borderMode=cv2.BORDER_REFLECT)
    texture -= _vessels(matrix @ [*example.disc, 1], size, random)
    placing = matrix @ [[enlarge.scale, 0, enlarge.x], [0, enlarge.scale, enlarge.y], [0, 0, 1]]
    pole = cv2.warpAffine(np.dstack([detail * own, own]), placing, frame)
    picture = (1 + pole[..., :3] + (1 - pole[..., 3:]) * texture) * cv2.mean(small, inside)[:3]
    falloff = random.uniform(0, 4) * distances(frame, random.normal(0, 0.1, 2)) ** 2
    return as_pixels(picture * np.exp(-falloff))


def add_lids(rgb: Pixels, random: Random) -> Pixels:
    """Lids and lashes, dark or glaring, which reach into a wide field from above and below."""
    size = len(rgb)
    cover = np.zeros((size, size), np.uint8)
    columns = np.linspace(0, size, 40)
    for edge, way in ((0, 1), (size, -1)):
        if random.random() < 0.7:
            bow = random.uniform(0, 1) * (columns / size - 0.5) ** 2
            rim = np.column_stack([columns, edge + way * size * (random.uniform(0, 0.27) + bow)])
            cv2.fillPoly(cover, [np.vstack([rim, [size, edge], [0, edge]]).astype(int)], (255,))
            for root in random.choice(rim, random.integers(30)):
                tip = root + size * random.normal([0, way * 0.1], 0.04)
                cv2.line(cover, root.astype(int).tolist(), tip.astype(int).tolist(), (200,))
    soft = cv2.GaussianBlur(cover, (0, 0), np.exp(random.uniform(-0.7, 2)))[..., None] / 255
    lid = random.uniform(0, 255) ** 2 / 255 * random.uniform(0.5, 1, 3)
    return as_pixels(rgb + soft * (lid * cloud(random, (size, size), 1, 0.3) - rgb))


def _mean_around(picture: Array, weight: Array, sigma: float) -> Array:
    """A blur in which only the weighted pixels count."""
    layers = np.dstack([picture * weight, weight])
    coarse = cv2.resize(layers, (24, 24), interpolation=cv2.INTER_AREA)
    sums = cv2.resize(cv2.GaussianBlur(coarse, (0, 0), sigma * 24 / len(picture)), weight.shape[:2])
    return np.asarray(sums[..., :3] / (sums[..., 3:] + 1e-6))


def _vessels(disc: Array, size: int, random: Random) -> Array:
    """(size, size, 3): the share of light lost to vessels that wind away from the disc."""
    count = random.integers(4, 22)
    headings = random.uniform(0, 2 * np.pi, (count, 1)) + random.normal(0, 0.2, (count, 30))
    headings += random.normal(0, 0.1, (count, 30)).cumsum(axis=1)
    lines = disc + (size / 30 * np.dstack([np.cos(headings), np.sin(headings)])).cumsum(axis=1)
    drawn = np.zeros((size, size), np.uint8)
    cv2.polylines(drawn, list((lines * 16).astype(np.int32)), False, (255,), 1, cv2.LINE_AA, 4)
    lost = random.uniform(0.03, 0.25) / 255 * np.array([0.5, 1, 0.7], np.float32)
    return np.asarray(drawn[..., None] * lost)
