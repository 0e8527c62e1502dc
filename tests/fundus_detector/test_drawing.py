"""The picture with the marks and the caption."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.rig.results import FOUND, RESULTS

from fundus_detector.drawing import draw
from fundus_detector.landmarks import Fault
from fundus_detector.overlay import caption, shapes
from fundus_detector.transform import Transform

SIZE = 704


@pytest.mark.parametrize("ground", [(0, 0, 0), (255, 255, 255), (200, 90, 40), (70, 150, 60)])
def test_each_mark_is_plain_on_any_ground_and_leaves_most_of_what_it_marks_in_view(ground):
    rgb = np.full((SIZE, SIZE, 3), ground, np.uint8)
    picture = draw(rgb, FOUND)[:SIZE]
    change = cv2.absdiff(*(cv2.cvtColor(one, cv2.COLOR_RGB2GRAY) for one in (picture, rgb)))
    for shape in shapes(FOUND, SIZE, SIZE):
        path = np.zeros_like(change)
        cv2.polylines(path, [np.rint(shape.points).astype(np.int32)], False, 1)
        assert change[cv2.dilate(path, np.ones((5, 5))) > 0].max() > 90, shape.layer
        assert shape.layer == "fovea" or (change[path > 0] < 30).mean() > 0.2, shape.layer
    assert not change[378:403, 338:363].any() and (change > 30).mean() < 0.02


def test_the_marks_shrink_with_the_anatomy_in_a_wide_field():
    wide = replace(FOUND.transformed(Transform(0.3, 400, 400)), field_width=1000)
    ticks = [
        point for one in shapes(wide, 1000, 1000) if one.layer == "fovea" for point in one.points
    ]
    assert np.abs(np.subtract(ticks, wide.fovea.point)).max() < wide.disc.diameter / 2


@pytest.mark.parametrize(
    ("name", "header", "title", "marks", "warning"),
    [
        ("whole", "L", "Left eye, macula-centred", "disc fovea arch zones", ""),
        ("whole", "R", "Side in dispute, macula-centred", "disc fovea arch zones", "header says R"),
        ("fovea off the image", None, "Left eye, macula-centred", "disc arch", ""),
        ("turned", None, "Side unknown, macula-centred", "disc fovea zones", "It is turned"),
        (Fault.TOO_DARK, "R", "Right eye, ungradable", "", "Too dark"),
    ],
)
def test_the_caption_names_the_view_each_mark_and_the_reason(name, header, title, marks, warning):
    words = caption(RESULTS[name], header)
    assert (words.title, list(words.legend)) == (title, marks.split())
    assert set(words.legend) == {shape.layer for shape in shapes(RESULTS[name], SIZE, SIZE)}
    assert bool(words.warnings) == bool(warning) and warning in " ".join(words.warnings)


@settings(max_examples=20)
@given(
    st.integers(1, 3000), st.integers(1, 3000), st.sampled_from(list(RESULTS)), st.integers(1, 40)
)
def test_a_picture_of_any_size_gets_a_caption_that_is_not_cut_off(width, height, name, words):
    found = replace(RESULTS[name], reason="a reason " * words)
    picture = draw(np.zeros((height, width, 3), np.uint8), found)
    assert 640 <= picture.shape[1] <= 2048
    panel = picture[(picture[:, 0] == picture[-1, 0]).all(axis=1)]
    assert panel.max() > 200 and panel[:, -5:].max() == panel[-5:].max() == picture[-1, 0].max()
