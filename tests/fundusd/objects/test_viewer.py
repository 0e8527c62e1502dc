"""A visit goes through the daemon to Orthanc, and a grader opens it in OHIF."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
from pydicom import dcmread
from tests.rig import camera
from tests.rig.inputs import aperture
from tests.rig.ohif import Ohif
from tests.rig.pacs import Orthanc, dicomweb

from fundus_detector.arch import evenly

DISC, FOVEA, VEINS = np.array(camera.DISC), np.array(camera.FOVEA), [(225, 158), (190, 580)]


def as_it_is(point):
    return point


def mirrored(point):
    return camera.SIZE - 1 - point[0], point[1]


def named(view, name):
    """The shapes that bear a name, the one with the fewest points first."""
    return sorted((points for label, points in view.marks if name in label), key=len)


def green(view):
    red, green, blue = view.pixels.astype(int).transpose(2, 0, 1)
    return np.argwhere(green > np.maximum(red, blue) + 20)[:, ::-1]


def test_a_grader_sees_each_eye_s_marks_and_mask_on_their_spots(running, serve, tmp_path):
    left, right = camera.retina(), camera.another_picture(0)
    # Each photograph's pixels, series, view, and where a point of the left eye lies in it.
    visit = [
        (right // 50, 1, "R ungradable", None),
        (right, 1, "R macula", mirrored),
        (left[:, :-3].copy(), 2, "L macula", as_it_is),
        (aperture((150, 330), 150)[170:490, :320].copy(), 3, "L disc", lambda p: p - (0, 170)),
    ]
    sources = [
        camera.photograph(
            rgb,
            StudyInstanceUID="2.25.1",
            SeriesInstanceUID=f"2.25.1{series}",
            SeriesNumber=series,
            InstanceNumber=place,
            ImageLaterality=view[0],
            **{"PixelSpacing": [0.018, 0.018]} if series == 1 else {},
        )
        for place, (rgb, series, view, _) in enumerate(visit, 1)
    ]
    orthanc = running(Orthanc(tmp_path / "orthanc", **dicomweb()))
    ohif = running(Ohif(orthanc))
    daemon = serve(destinations=[orthanc.destination()])
    camera.store(orthanc.port, *map(daemon.file, sources))
    daemon.send(*sources)
    daemon.settled()
    daemon.stop()
    (files,) = orthanc.studies().values()
    stored = {one.SeriesNumber: one for one in (dcmread(io.BytesIO(file)) for file in files)}
    assert len(files) == 4 + 2 + 3 * 4
    shots = Path(os.environ.get("FUNDUSD_SCREENSHOTS", tmp_path))

    def show(number, description, picture, ready=lambda view: True):
        assert description in ohif.series(number).inner_text()
        try:
            return ohif.show(number, picture, ready)
        finally:
            ohif.page.screenshot(path=shots / f"ohif-{number}.png")

    ohif.open_study("2.25.1")
    # On a busy machine OHIF may draw no marks for the first report, until it is opened again.
    ohif.show(9021, right, lambda seen: True)
    for place, (rgb, _, view, moved) in enumerate(visit, 1):
        report, mask, overlay, preview = (9000 + 10 * place + kind for kind in (1, 2, 3, 4))
        show(preview, f"{view}, preview", stored[preview].pixel_array)
        if not moved:
            seen = show(report, f"{view}, report", rgb, lambda seen: seen.marks)
            assert [label.partition(":")[0] for label, _ in seen.marks] == [
                "No landmarks, too dark"
            ]
            continue

        seen = show(report, f"{view}, landmarks", rgb, lambda seen: seen.marks)
        (centre,), outline = named(seen, "Optic nerve head")
        assert centre == pytest.approx(moved(DISC), abs=8)
        assert np.hypot(*(outline - moved(DISC)).T) == pytest.approx(50, abs=12)
        if "macula" in view:
            ((fovea,),) = named(seen, "Fovea centralis")
            assert fovea == pytest.approx(moved(FOVEA), abs=8)
            arch = np.vstack([evenly(half, 500) for half in named(seen, "Temporal venous arch")])
            assert max(np.hypot(*(arch - moved(spot)).T).min() for spot in VEINS) < 7
        else:
            assert "EST_COLUMN" in str(stored[report]) and not named(seen, "Fovea")

        covered = green(show(mask, f"{view}, disc mask", rgb, lambda seen: len(green(seen)) > 999))
        assert covered.mean(axis=0) == pytest.approx(centre, abs=4)
        assert len(covered) == pytest.approx(int(stored[mask].pixel_array.sum()), rel=0.1)

        # OHIF lists a presentation state, and shows none.
        ohif.series(overlay).dblclick()
        assert f"{view}, overlay" in ohif.series(overlay).inner_text()

    # Straight from one eye's report to the other's.
    show(9031, "L macula", visit[2][0], lambda seen: seen.marks)
    (centre,), _ = named(show(9021, "R macula", right, lambda seen: seen.marks), "Optic nerve head")
    assert centre == pytest.approx(mirrored(DISC), abs=8)
