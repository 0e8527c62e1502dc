"""Zones and crops, on drawn eyes whose answers are known."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from fundus_detector import Aperture, Disc, Fovea, Landmarks, Side
from fundus_detector.anatomy import LandmarkError, disc_extent
from fundus_detector.crops import crop
from fundus_detector.landmarks import circle
from fundus_detector.transform import UPRIGHT, Transform
from fundus_detector.zones import SUBFIELDS, Zones

SIZE = 601
either_eye = pytest.mark.parametrize(("side", "nasal"), [("R", 1), ("L", -1)])


def eye(side="R"):
    """40 pixels to the millimetre. The disc is red, the fovea green, and a spot above it blue."""
    disc = 300 + (144 if side == "R" else -144), 300 - 108
    rgb = np.zeros((SIZE, SIZE, 3), np.uint8)
    cv2.circle(rgb, disc, 30, (255, 0, 0), -1)
    cv2.circle(rgb, (300, 300), 6, (0, 255, 0), -1)
    cv2.circle(rgb, (300, 220), 6, (0, 0, 255), -1)
    parts = {
        "disc": Disc(*disc, 1, True, 60, circle(disc, 30)),
        "fovea": Fovea(300, 300, 1, True),
        "aperture": Aperture(300, 300, 600),
    }
    return rgb, Landmarks("ok", "drawn", "", side=Side(side, 1), **parts)


def centre(mask):
    return np.argwhere(mask).mean(axis=0)[::-1]


def spot(cut, channel):
    return centre(cut.pixels[..., channel] > 127)


@either_eye
def test_zones_have_their_areas_and_places(side, nasal):
    zones = Zones(eye(side)[1], SIZE, SIZE)
    areas = [zones[name].sum() / 40**2 / math.pi for name in zones]
    assert areas == pytest.approx([0.25, *[0.5] * 4, *[6.75 / 4] * 4, 1.5**2, 3**2], rel=0.025)
    ways = {"superior": (0, -1), "nasal": (nasal, 0), "inferior": (0, 1), "temporal": (-nasal, 0)}
    for number, name in enumerate(SUBFIELDS[1:], 2):
        ring, quadrant = name.split("_")
        x, y = 300 + np.array(ways[quadrant]) * {"inner": 40, "outer": 90}[ring]
        assert zones.at(x, y)[0] == name and zones[name][y, x]
        assert (zones.subfields()[y, x], zones.circles()[y, x]) == (number, 1 + (ring == "outer"))
    assert zones.at(0, 0) == []


@either_eye
def test_a_levelled_grid_points_at_the_disc(side, nasal):
    zones = Zones(eye(side)[1], SIZE, SIZE, level=True)
    for name, way in {"outer_nasal": (0.8, -0.6), "outer_superior": (-0.6, -0.8)}.items():
        step = centre(zones[name]) - 300
        assert step / np.hypot(*step) == pytest.approx((way[0] * nasal, way[1]), abs=0.01)


@either_eye
@pytest.mark.parametrize(("name", "channel", "span"), [("disc", 0, 180), ("macula", 1, 240)])
def test_a_crop_is_centred_and_scaled(side, nasal, name, channel, span):
    cut = crop(*eye(side), name, 360)
    assert spot(cut, channel) == pytest.approx((179.5, 179.5), abs=0.3)
    assert math.dist(*cut.to_source([(0, 0), (360, 0)])) == pytest.approx(span)


@either_eye
@pytest.mark.parametrize("wanted", [None, "L", "R"])
def test_a_levelled_and_mirrored_crop_leads_back_to_the_source(side, nasal, wanted):
    rgb, found = eye(side)
    cut = crop(rgb, found, "field", 300, level=True, side=wanted)
    sign = 1 if (wanted or side) == "R" else -1
    assert spot(cut, 0) == pytest.approx((149.5 + 90 * sign, 149.5), abs=0.3)
    assert spot(cut, 2) == pytest.approx((149.5 + 24 * sign, 149.5 - 32), abs=0.3)
    assert cut.to_source(spot(cut, 0)) == pytest.approx(found.disc.point, abs=0.6)
    assert cut.from_source((300, 220)) == pytest.approx(spot(cut, 2), abs=0.3)


@either_eye
@pytest.mark.parametrize("level", [False, True])
def test_a_picture_stored_on_its_side_and_mirrored_gives_the_same(side, nasal, level):
    rgb, found = eye(side)
    axes = UPRIGHT[::-1]
    stored = np.ascontiguousarray(rgb.swapaxes(0, 1)), found.transformed(Transform(axes=axes))
    grids = (Zones(one, SIZE, SIZE, level).subfields() for one in (found, stored[1]))
    assert (next(grids) != next(grids).T).sum() < 40
    cut = crop(*stored, "field", level=level, side="R", axes=axes)
    upright = crop(rgb, found, "field", level=level, side="R")
    for channel in range(3):
        assert spot(cut, channel) == pytest.approx(spot(upright, channel), abs=0.1)


def test_oblong_pixels_leave_the_eye_its_shape():
    rgb, found = eye()
    oblong = found.on_pixels(2)
    rows, columns = np.nonzero(Zones(oblong, SIZE, 300).subfields())
    assert (np.ptp(columns), np.ptp(rows)) == pytest.approx((239, 119), abs=1)
    cut = crop(rgb, oblong, "field", level=True)
    assert cut.to_source(spot(cut, 0)) == pytest.approx(oblong.disc.point, abs=0.3)


def test_the_discs_height_runs_from_head_to_feet():
    found = eye()[1]
    oval = replace(found, disc=replace(found.disc, outline=((-20, 0), (0, 30), (20, 0), (0, -30))))
    assert disc_extent(oval) == (40, 60)
    assert disc_extent(replace(oval, down=(1, 0))) == (60, 40)
    assert disc_extent(replace(oval, down=None)) is None


def test_what_is_unknown_is_not_guessed():
    rgb, found = eye()
    turned = replace(found, down=None, side=None)
    rough = replace(found, disc=Disc.circular(found.disc.point, 60, 1))
    estimated = replace(found, fovea=replace(found.fovea, in_view=False))
    assert list(Zones(turned, SIZE, SIZE)) == ["centre", "within_1dd", "within_2dd"]
    assert list(Zones(rough, SIZE, SIZE)) == list(SUBFIELDS)
    for cause, attempt in [
        ("way is up", lambda: Zones(turned, SIZE, SIZE)["inner_nasal"]),
        ("way is up", lambda: crop(rgb, turned, "disc", level=True)),
        ("side is unknown", lambda: crop(rgb, turned, "disc", side="R")),
        ("outline", lambda: Zones(rough, SIZE, SIZE).circles()),
        ("estimate", lambda: Zones(estimated, SIZE, SIZE)),
        ("disc was not found", lambda: crop(rgb, replace(found, disc=None), "macula")),
    ]:
        with pytest.raises(LandmarkError, match=cause):
            attempt()
