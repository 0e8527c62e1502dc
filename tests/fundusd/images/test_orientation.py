import math

import numpy as np
import pytest
from pydicom import uid
from tests.rig import camera
from tests.rig.inputs import ultra_wide

from fundus_detector.detector import load_detector
from fundusd.analysis.pipeline import analyse

ROWS, COLUMNS = 640, camera.SIZE
STORED = {
    "L\\F": (lambda rgb: rgb, lambda x, y: (x, y)),
    "R\\F": (np.fliplr, lambda x, y: (COLUMNS - 1 - x, y)),
    "L\\H": (np.flipud, lambda x, y: (x, ROWS - 1 - y)),
    "R\\H": (lambda rgb: np.rot90(rgb, 2), lambda x, y: (COLUMNS - 1 - x, ROWS - 1 - y)),
    "F\\R": (np.rot90, lambda x, y: (y, COLUMNS - 1 - x)),
    "H\\L": (lambda rgb: np.rot90(rgb, 3), lambda x, y: (ROWS - 1 - y, x)),
    "FP\\LA": (lambda rgb: rgb.transpose(1, 0, 2), lambda x, y: (y, x)),
}


def analysed(folder, dataset):
    return analyse(camera.save(dataset, folder / "a.dcm"), load_detector("network", None))


def stored(folder, rgb, orientation):
    rgb = np.ascontiguousarray(rgb)
    dataset = camera.native(rgb, PatientOrientation=orientation, ImageLaterality="L")
    return analysed(folder, dataset).result


@pytest.mark.parametrize("orientation", STORED)
def test_patient_orientation_gives_the_upright_answer_in_the_stored_pixels(tmp_path, orientation):
    (arrange, moved), rgb = STORED[orientation], camera.retina()[:ROWS]
    clean, result = (
        stored(tmp_path, rgb, None).landmarks,
        stored(tmp_path, arrange(rgb), orientation),
    )
    found = result.landmarks
    assert (found.side, result.side_disputed) == (clean.side, False)
    assert found.disc_fovea.degrees == pytest.approx(clean.disc_fovea.degrees)
    assert found.fovea.point == pytest.approx(moved(*clean.fovea.point))
    assert found.arch.superior[9] == pytest.approx(moved(*clean.arch.superior[9]))


@pytest.mark.parametrize("orientation", ["A\\F", "L\\R", "L", "L\\F\\H"])
def test_an_orientation_that_names_no_view_of_an_eye_says_nothing(tmp_path, orientation):
    assert stored(tmp_path, camera.retina(), orientation) == stored(tmp_path, camera.retina(), None)


def test_a_header_that_calls_a_turned_picture_upright_gives_it_no_side(tmp_path):
    record = stored(tmp_path, np.rot90(camera.retina()), "L\\F").record("a")
    assert (record["side"], record["arch"], record["disc_fovea"]["degrees"]) == (None, None, None)


@pytest.mark.parametrize(
    "sop_class",
    [
        uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage,
        uid.WideFieldOphthalmicPhotography3DCoordinatesImageStorage,
    ],
)
def test_a_wide_field_is_analysed_at_full_detail(tmp_path, sop_class):
    analysis = analysed(tmp_path, camera.photograph(ultra_wide(), SOPClassUID=sop_class))
    assert analysis.photograph.to_source.scale == 1
    assert math.dist(analysis.result.landmarks.fovea.point, np.add(camera.FOVEA, (600, 400))) < 20
