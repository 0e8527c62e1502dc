"""Drawn pictures that show no fundus, from which the network learns to give no answer."""

import string

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels
from fundus_detector.network.training.lighting import Random, cloud
from fundus_detector.network.views import OVERVIEW

_SIZE = OVERVIEW


def draw_other_subject(random: Random) -> Pixels:
    """An everyday photograph, a form or a scan."""
    drawings = _leaves, _clouds, _scene, _scene, _scene, _page, _layers, _ultrasound
    return _grainy(drawings[random.integers(len(drawings))](random), random)


def draw_failure(random: Random) -> Pixels:
    """What a fundus camera takes when it misses the retina: an outer eye or a lid."""
    return _grainy(_warped(_outer_eye(random), random, 4), random)


def _grainy(picture: Array, random: Random) -> Pixels:
    grain = _fractal(random)[..., None] * random.uniform(0, 22)
    return cv2.GaussianBlur((picture + grain).clip(0, 255).astype(np.uint8), (0, 0), 0.6)


def _warped(picture: Array, random: Random, most: float) -> Array:
    shifts = cloud(random, (_SIZE, _SIZE), 0, most), cloud(random, (_SIZE, _SIZE), 0, most)
    grid = np.indices((_SIZE, _SIZE), np.float32).T + np.dstack([one[..., 0] for one in shifts])
    return cv2.remap(picture, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def _scene(random: Random) -> Array:
    """Shaded, curved shapes with the grain of fur, wood or cloth, some of them out of focus."""
    picture = _leaves(random) * cloud(random, (_SIZE, _SIZE), 1, 0.25)
    if random.random() < 0.6:
        # One colour rules, as in a close-up of an animal, a face or a meal.
        picture = 0.3 * picture + picture.mean(axis=2, keepdims=True) / 150 * _colour(random)
    knots = random.integers([4, 20], [40, 200])
    streaks = cv2.resize(random.standard_normal(knots, np.float32), (_SIZE, _SIZE))[..., None]
    picture = _warped(
        (picture * (1 + random.uniform(0, 0.3) * streaks)).astype(np.float32), random, 25
    )
    soft = cv2.GaussianBlur(picture, (0, 0), random.uniform(1, 6))
    return np.asarray(
        picture + cloud(random, (_SIZE, _SIZE), 0.4, 0.6).clip(0, 1) * (soft - picture)
    )


def _ultrasound(random: Random) -> Array:
    """A speckled sector, perhaps tinted, perhaps with a patch of colour flow."""
    echoes = (_fractal(random) * 50 + 70) * random.uniform(0.4, 1.4, (_SIZE, _SIZE))
    picture = echoes[..., None].clip(0, 255) * [1, *np.sort(random.uniform(0.4, 1, 2))[::-1]]
    if random.random() < 0.5:
        picture[(_fractal(random) > 1.2) & (cloud(random, (_SIZE, _SIZE), 0, 1)[..., 0] > 0)] = (
            _colour(random)
        )
    sector, spread = np.zeros((_SIZE, _SIZE), np.uint8), random.uniform(30, 50)
    cv2.ellipse(sector, (_SIZE // 2, 5), (_SIZE - 15,) * 2, 90, -spread, spread, (1,), -1)
    return np.asarray(picture * sector[..., None])


def _colour(random: Random) -> list[float]:
    """Half are the reds and browns of skin and retina."""
    colour = random.uniform(0, 255, 3)
    return list(map(float, np.sort(colour)[::-1] if random.random() < 0.5 else colour))


def _blank(colour: list[float]) -> Array:
    return np.full((_SIZE, _SIZE, 3), colour, np.uint8)


def _spot(random: Random, margin: int = 0) -> list[int]:
    return list(map(int, random.integers(margin, _SIZE - margin, 2)))


def _fractal(random: Random) -> Array:
    roughness = random.uniform(-0.9, 0.3)
    total = np.zeros((_SIZE, _SIZE), np.float32)
    for knots in (4, 8, 16, 32, 64, 128, 256):
        octave = random.standard_normal((knots, knots), np.float32) * float(knots**roughness)
        total += cv2.resize(octave, (_SIZE, _SIZE), interpolation=cv2.INTER_CUBIC)
    return np.asarray(total / total.std())


def _clouds(random: Random) -> Array:
    waves = np.dstack([_fractal(random), _fractal(random)])
    return np.asarray(_colour(random) + waves @ random.normal(20, 20, (2, 3)))


def _leaves(random: Random) -> Array:
    """Overlapping shapes of every size have the statistics of everyday photographs."""
    picture = _blank(_colour(random))
    palette = [_colour(random) for _ in range(random.integers(2, 12))]
    for size in np.sort(4 / random.uniform(0.03, 1, random.integers(4, 160)))[::-1]:
        colour = np.array(palette[random.integers(len(palette))]) * random.uniform(0.6, 1.3)
        if (chance := random.random()) < 0.5:
            axes = int(size), int(size * random.uniform(0.3, 1))
            angle = random.uniform(0, 180)
            cv2.ellipse(picture, _spot(random), axes, angle, 0, 360, colour.tolist(), -1)
        else:
            corners = (_spot(random) + random.normal(0, size, (4, 2))).astype(np.int32)
            (cv2.fillPoly if chance < 0.9 else _outline)(picture, [corners], colour.tolist())
    return picture


def _outline(picture: Array, corners: list[Array], colour: list[float]) -> None:
    cv2.polylines(picture, corners, False, colour, 1, cv2.LINE_AA)


def _page(random: Random) -> Array:
    picture = _blank(list(map(float, random.uniform(170, 255, 3))))
    pitch = int(random.integers(7, 36))
    for row in range(pitch, _SIZE, pitch):
        words = "".join(random.choice(list(string.ascii_letters + " " * 12), random.integers(70)))
        cv2.putText(picture, words, (8, row), cv2.FONT_HERSHEY_SIMPLEX, pitch / 36, (30, 30, 30))
    for _ in range(random.integers(5)):
        cv2.rectangle(
            picture, _spot(random), _spot(random), _colour(random), int(random.choice([-1, 1, 2]))
        )
    return picture


def _outer_eye(random: Random) -> Array:
    """Skin and lashes, round an open eye or a closed lid."""
    skin = random.uniform(90, 240) * np.array(
        [1, random.uniform(0.5, 0.85), random.uniform(0.3, 0.7)]
    )
    picture, eye = _blank(skin.tolist()), _blank([225, 205, 195])
    centre, iris = _spot(random, 100), int(random.integers(30, 100))
    cv2.circle(eye, centre, iris, (np.array(_colour(random)) * 0.6).tolist(), -1)
    pupil = [15, 10, 10] if random.random() < 0.5 else [210, 80, 30]
    cv2.circle(eye, centre, int(iris * random.uniform(0.25, 0.8)), pupil, -1)
    cv2.circle(eye, _spot(random, 100), int(random.integers(2, 12)), (255, 255, 255), -1)
    axes = int(random.integers(90, 190)), int(random.integers(20, 110))
    if random.random() < 0.6:
        opening = cv2.ellipse(np.zeros((_SIZE, _SIZE), np.uint8), centre, axes, 0, 0, 360, 255, -1)
        cv2.copyTo(eye, opening, picture)
    cv2.ellipse(
        picture, centre, axes, 0, 180, 360, (skin * 0.4).tolist(), int(random.integers(1, 6))
    )
    for angle in random.uniform(np.pi, 2 * np.pi, random.integers(50)):
        root = np.array([np.cos(angle), np.sin(angle)]) * axes + centre
        lash = root + np.cumsum(random.normal([3 * np.cos(angle), -7], 2, (5, 2)), axis=0)
        _outline(picture, [np.vstack([root, lash]).astype(np.int32)], [30, 20, 15])
    return picture


def _layers(random: Random) -> Array:
    """Speckled bands, as in an OCT scan."""
    bend = _fractal(random)[0]
    depth = np.arange(_SIZE)[:, None] + 25 * cv2.blur(bend, (41, 41)).reshape(1, -1)
    knots = np.sort(random.uniform(60, 200, 10))
    bands = np.interp(depth, knots, [10, *random.uniform(30, 255, 8), 10])
    grey = (bands * random.uniform(0.6, 1.2, bands.shape)).clip(0, 255).astype(np.uint8)
    return np.asarray(cv2.applyColorMap(grey, int(random.integers(12))))
