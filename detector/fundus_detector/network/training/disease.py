"""Drawn disease that hides a landmark, of which the open sets have too little."""

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels
from fundus_detector.network.training.lighting import Random, as_pixels, distances


def add_lesions(rgb: Pixels, centre: Array, random: Random) -> Pixels:
    """Exudates or haemorrhages round a landmark, so that it is known by more than its shade."""
    size, picture = rgb.shape[:2], rgb.astype(np.float32)
    for _ in range(random.integers(1, 4)):
        away = distances(size, centre / size[::-1] - 0.5 + random.normal(0, 0.045, 2))
        knots = int(random.integers(20, 110))
        coarse = random.standard_normal((knots, knots), np.float32)
        grain = cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_CUBIC)[..., None]
        cover = (grain + random.uniform(-0.5, 1.5) - away / random.uniform(0.015, 0.05)).clip(0, 1)
        tint = [0.3, 0.8, 0.4] if random.random() < 0.6 else [-0.25, -0.5, -0.4]
        picture *= 1 + cover * (random.uniform(0.5, 1.3) * np.array(tint)).astype(np.float32)
    return as_pixels(picture)


def swell(rgb: Pixels, disc: Array, diameter: float, random: Random) -> Pixels:
    """A swollen disc: its edge melts into a pale halo, through which the vessels still run."""
    size, picture = rgb.shape[:2], rgb.astype(np.float32)
    away = distances(size, disc / size[::-1] - 0.5, diameter / np.array(size[::-1]))
    cover = np.exp(-((away / random.uniform(0.75, 1.2)) ** 4).clip(max=20))
    ground = _without_vessels(picture, diameter)
    melted = cv2.GaussianBlur(ground, (0, 0), diameter * random.uniform(0.1, 0.25))
    pallor = np.average(melted.reshape(-1, 3), axis=0, weights=cover.ravel() ** 8 + 1e-9)
    melted += random.uniform(0, 0.6) * (pallor.astype(np.float32) - melted)
    picture += cover * (melted + random.uniform(0.2, 1) * (picture - ground) - picture)
    return as_pixels(picture)


def myelinate(rgb: Pixels, disc: Array, diameter: float, random: Random) -> Pixels:
    """Myelinated nerve fibres: feathery white patches that fan out over the disc's edge."""
    colour = random.uniform(225, 300) * random.uniform([1, 0.75, 0.45], [1, 1, 1])
    cover = _along_fibres(rgb, disc, diameter, random, feathering=random.uniform(0.03, 0.14))
    picture = rgb.astype(np.float32)
    vessels = picture / (_without_vessels(picture, diameter) + 1)
    patch = colour.astype(np.float32) * vessels ** float(random.uniform(0, 1.5))
    return as_pixels(picture + random.uniform(0.7, 1) * cover * (patch - picture))


def bleed(rgb: Pixels, disc: Array, diameter: float, random: Random) -> Pixels:
    """Flame haemorrhages round the disc, as after a vein occlusion."""
    cover = _along_fibres(rgb, disc, diameter, random, feathering=random.uniform(0.3, 0.7))
    lost = random.uniform(0.6, 1.2) * np.array([0.3, 0.62, 0.45])
    return as_pixels(rgb * (1 - cover * lost.astype(np.float32)))


def hide_disc(rgb: Pixels, disc: Array, diameter: float, random: Random) -> Pixels:
    """One of the diseases above that blur the disc's edge."""
    if (chance := random.random()) < 0.5:
        return myelinate(rgb, disc, diameter, random)
    if chance < 0.9:
        rgb = swell(rgb, disc, diameter, random)
    return bleed(rgb, disc, diameter, random) if chance > 0.72 else rgb


def _along_fibres(
    rgb: Pixels, disc: Array, diameter: float, random: Random, feathering: float
) -> Array:
    """(rows, columns, 1), from 0 to 1: streaked lobes that run outwards from the disc."""
    offsets = (np.indices(rgb.shape[:2])[::-1] - disc[:, None, None]).astype(np.float32)
    away, angle = cv2.cartToPolar(offsets[0], offsets[1])
    angles = np.linspace(0, 2 * np.pi, 180)
    reach = np.zeros(len(angles))
    for _ in range(random.integers(1, 5)):
        # The fibres are thickest above and below the disc.
        middle = random.choice([0.5, 1.5]) * np.pi + random.normal(0, 0.7)
        lobe = np.exp(-(((1 - np.cos(angles - middle)) / random.uniform(0.1, 0.8)) ** 2))
        reach = np.maximum(reach, random.uniform(0.75, 1.7) * lobe)
    reach *= 1 + feathering * random.standard_normal(len(angles))
    away = away / diameter
    outer = (np.interp(angle, angles, reach) - away) / random.uniform(0.1, 0.4)
    inner = (away - random.uniform(0, 0.42)) / random.uniform(0.08, 0.25)
    return np.asarray(outer.clip(0, 1) * inner.clip(0, 1), np.float32)[..., None]


def _without_vessels(picture: Array, diameter: float) -> Array:
    closing = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(diameter / 14) * 2 + 1,) * 2)
    return cv2.morphologyEx(picture, cv2.MORPH_CLOSE, closing)
