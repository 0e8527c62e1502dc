"""Other cameras and bad exposures, made from a good photograph."""

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels

Random = np.random.Generator


def relight(rgb: Pixels, random: Random, *, harm: float) -> Pixels:
    """Change colour, shading, focus and noise. `harm` is the share that is badly spoilt."""
    size = rgb.shape[:2]
    curves = (np.arange(256)[:, None] / 255) ** (
        np.exp(random.normal(0, 0.2)) * np.exp(random.normal(0, 0.1, 3))
    )
    curves = curves * 255 * random.uniform(0.75, 1.25) * np.exp(random.normal(0, 0.13, 3))
    picture: Array = cv2.LUT(rgb, curves.astype(np.float32)[:, None])
    picture = cv2.transform(picture, _colour_mix(random))
    if random.random() < 0.6:
        picture *= cloud(random, size, 1, random.uniform(0.05, 0.35))
    if random.random() < 0.3:
        veil = random.uniform(0.1, 0.6) * cloud(random, size, 0.7, 0.4).clip(0, 1.5)
        picture += veil * (random.uniform(90, 240) * random.uniform(0.7, 1, 3) - picture)
    for _ in range(random.poisson(0.4)):
        _add_spot(picture, random)
    blur = random.uniform(0.3, 1.4) if random.random() < 0.3 else 0
    noise = random.uniform(0, 4) if random.random() < 0.4 else 0
    if random.random() < harm:
        match random.integers(3):
            case 0:
                picture *= np.exp(random.uniform(-4.5, -1))
                noise /= 2
            case 1:
                kept = np.exp(random.uniform(-4, -0.5))
                picture = (
                    picture / kept**0.6 if random.random() < 0.5 else 255 - (255 - picture) * kept
                )
            case _:
                blur = np.exp(random.uniform(0.4, 2.8))
    if blur:
        picture = cv2.GaussianBlur(picture, (0, 0), blur)
    if noise:
        picture += noise * random.standard_normal((*size, 1), np.float32)
    result = as_pixels(picture)
    if random.random() < 0.25:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(40, 90))]
        result = np.asarray(
            cv2.imdecode(cv2.imencode(".jpg", result, quality)[1], cv2.IMREAD_COLOR)
        )
    return result


def stray_light(rgb: Pixels, random: Random) -> Pixels:
    """A small pupil or a cloudy lens: a thick veil, glare in the middle, a crescent at the rim."""
    size, picture = rgb.shape[:2], rgb.astype(np.float32)
    tint = (random.uniform(0.75, 1, 3) * [255, 200, 150]).astype(np.float32)
    if random.random() < 0.6:
        veil = (1 - random.uniform(0.08, 0.5) * cloud(random, size, 1, 0.3)).clip(0, 0.97)
        picture += veil * (tint * cloud(random, size, random.uniform(0.4, 0.9), 0.1) - picture)
    if random.random() < 0.5:
        glare = 1 / (
            1 + (distances(size, random.normal(0, 0.04, 2)) / random.uniform(0.02, 0.1)) ** 2
        )
        picture += random.uniform(0.3, 0.9) * glare * (245 - picture)
    if random.random() < 0.5:
        beyond = distances(size, random.normal(0, 0.12, 2)) - random.uniform(0.4, 0.55)
        picture += (beyond / random.uniform(0.03, 0.2)).clip(0, 1) * (1.2 * tint - picture)
    return as_pixels(picture)


def shade(rgb: Pixels, fovea: Array, random: Random) -> Pixels:
    """The shadow of a small pupil. It falls near the macula, but its middle is not the fovea."""
    size = rgb.shape[:2]
    middle = fovea / size[::-1] - 0.5 + random.normal(0, 0.08, 2)
    away = distances(size, middle, random.uniform(0.1, 0.26) * random.uniform(0.8, 1.3, 2))
    depth = random.uniform(0.5, 1) * np.exp(-(np.minimum(away, 3) ** float(random.uniform(2, 3.5))))
    return as_pixels((rgb - depth * (rgb - random.uniform(0, 18))).astype(np.float32))


def dim_rim(rgb: Pixels, inside: Array, random: Random) -> Pixels:
    """Let the light fall off towards the field's edge."""
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 3)[..., None]
    lost = random.uniform(0.2, 0.7) * np.exp(-depth / (len(rgb) * random.uniform(0.02, 0.3)))
    return as_pixels((rgb * (1 - lost)).astype(np.float32))


def recolour(rgb: Pixels, random: Random) -> Pixels:
    """The colours of a two-laser scanner, which has no blue, or of an infant's pale eye."""
    size, picture = rgb.shape[:2], rgb.astype(np.float32)
    mean = np.add(cv2.mean(rgb, (rgb[..., 0] > 8).view(np.uint8))[:3], 1)
    if random.random() < 0.6:
        # The red laser passes through the retina, so the disc shows mostly in the green.
        red = cv2.GaussianBlur(picture[..., 0], (0, 0), random.uniform(0.5, 8))
        picture[..., 0] += random.random() * (red - picture[..., 0])
        wanted = random.uniform(30, 150) * np.array([1, random.uniform(0.4, 1.3), 0.03])
    else:
        wanted = random.uniform(100, 190) * random.uniform([1, 0.6, 0.3], [1, 1.05, 0.7])
    picture *= (wanted / mean).astype(np.float32)
    picture[..., 0] *= cloud(random, size, 1, 0.22)[..., 0]
    return as_pixels(picture)


def as_pixels(picture: Array) -> Pixels:
    """Round to levels from 0 to 255."""
    return np.asarray(cv2.convertScaleAbs(np.maximum(picture, 0)))


def distances(size: tuple[int, ...], offset: Array, unit: Array | float = 1) -> Array:
    """(rows, columns, 1): the distance from a point, given from the middle in the picture's sides.

    `unit` may differ across and down.
    """
    across, down = (
        ((np.linspace(-0.5, 0.5, length, dtype=np.float32) - shift) / scale) ** 2
        for length, (shift, scale) in zip(
            size[::-1], np.column_stack(np.broadcast_arrays(offset, unit)).tolist(), strict=True
        )
    )
    return np.asarray(np.sqrt(across + down[:, None])[..., None])


def _colour_mix(random: Random) -> Array:
    chance = random.random()
    if chance < 0.02:
        return np.eye(3)[random.permutation(3)]
    if chance < 0.04:
        return np.outer(random.uniform(0.4, 1.2, 3), random.dirichlet([1, 1, 0.3]))
    saturation = random.uniform(0.55, 1.2)
    return np.asarray(saturation * np.eye(3) + (1 - saturation) * np.array([0.35, 0.5, 0.15]))


def cloud(random: Random, size: tuple[int, ...], mean: float, spread: float) -> Array:
    """(rows, columns, 3): a smooth random surface."""
    knots = int(random.integers(2, 6))
    coarse = random.normal(mean, spread, (knots, knots, 1)).astype(np.float32).repeat(3, axis=2)
    return cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_CUBIC)


def _add_spot(picture: Array, random: Random) -> None:
    """A flash reflection, an exudate, a haemorrhage or a shadow: things that mimic a landmark."""
    radii = random.uniform(0.015, 0.12) * random.uniform(0.7, 1.3, 2)
    away = distances(picture.shape[:2], random.random(2) - 0.5, radii)
    spot = np.exp(-(np.minimum(away, 3) ** float(random.uniform(2, 3.6))))
    if random.random() < 0.55:
        colour = np.array([255, random.uniform(200, 255), random.uniform(80, 255)], np.float32)
        picture += random.uniform(0.4, 1) * spot * (colour - picture)
    else:
        picture *= 1 - random.uniform(0.2, 0.7) * spot
