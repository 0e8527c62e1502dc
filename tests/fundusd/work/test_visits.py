"""Which fields a photograph counts for, and the verdict on a visit."""

from dataclasses import replace

import pytest
from tests.rig.results import FOUND

from fundus_db.tables import Job
from fundus_detector import Fovea, Side
from fundus_detector.landmarks import Advice, Aperture, Quality
from fundusd.analysis.grading import grade, view_of
from fundusd.analysis.protocol import fields_of, missing_views, retakes_settled
from fundusd.analysis.result import Result
from fundusd.config import Settings

BOTH = ["L macula", "L disc"]
GOOD = replace(
    FOUND, window_width=690, aperture=Aperture(352, 352, 690), quality=Quality(1, True, True, None)
)
BLURRED = replace(GOOD, quality=Quality(0, False, True, Advice.REFOCUS))
ASKEW = replace(GOOD, field="other", quality=Quality(0, True, False, Advice.AIM_NASALLY))
TEMPORAL = replace(ASKEW, disc=None, fovea=Fovea(90, 360, 0.9, True))
WIDE = replace(
    GOOD,
    field_width=2000,
    aperture=Aperture(352, 352, 2000),
    disc=replace(GOOD.disc, to_edge=7),
    fovea=replace(GOOD.fovea, to_edge=9),
)


def site(protocol=BOTH, cameras=(), **analysis):
    return Settings(analysis={"protocol": protocol, **analysis}, cameras=cameras)


def study(settings, *photographs):
    results = [Result(landmarks, 704, 704, None) for landmarks in photographs]
    usual = {"sender": "PACS", "camera": "PACS/A", "state": "done", "verdict": "ok", "replay": 1}
    protocol = settings.protocol_of("PACS", "PACS/A")
    return [
        Job(id=n, view=view_of(result), **usual, **grade(result, protocol, None)._asdict())
        for n, result in enumerate(results, 1)
    ]


@pytest.mark.parametrize(
    ("settings", "photographs", "missing"),
    [
        (site(), [BLURRED], BOTH),
        (site(), [replace(ASKEW, field="macula")], BOTH),
        (site(), [BLURRED, GOOD], ["L disc"]),
        (site(), [GOOD, BLURRED], ["L disc"]),
        (site(), [FOUND], ["L disc"]),
        (site(position_only=True), [BLURRED], ["L disc"]),
        (site(position_only=True), [ASKEW], BOTH),
        (site([*BOTH, "L temporal", "R disc"]), [WIDE], ["R disc"]),
        (site(), [replace(WIDE, disc=replace(WIDE.disc, to_edge=1))], ["L disc"]),
        (site(), [replace(WIDE, quality=BLURRED.quality)], BOTH),
        (site(["L temporal", "L macula"]), [TEMPORAL], ["L macula"]),
        (site(["R temporal"]), [replace(TEMPORAL, side=Side("R", 1))], ["R temporal"]),
        (site(["L temporal"]), [GOOD, ASKEW], ["L temporal"]),
        (site(cameras=[{"name": "PACS/A", "protocol": "L macula"}]), [GOOD], []),
        (site(cameras=[{"name": "PACS/B", "protocol": "L macula"}]), [GOOD], ["L disc"]),
    ],
)
def test_a_field_counts_only_with_an_adequate_photograph(settings, photographs, missing):
    assert missing_views(settings, study(settings, *photographs)) == missing


def test_a_temporal_field_is_well_aimed_only_where_one_is_asked_for():
    assert study(site(["L temporal"]), TEMPORAL)[0].advice is None
    assert study(site(), TEMPORAL)[0].advice == "aim further nasally"


@pytest.mark.parametrize(
    ("protocol", "photographs", "tiles"),
    [
        (BOTH, [BLURRED], [("L macula", "retake", 1), ("L disc", "missing", None)]),
        (["L macula"], [BLURRED, GOOD, BLURRED, ASKEW], [("L macula", "adequate", 2)]),
        (["L macula"], [ASKEW, ASKEW], [("L macula", "missing", None), (None, "retake", 2)]),
        (BOTH, [WIDE], [("L macula", "adequate", 1), ("L disc", "adequate", 1)]),
        ([], [ASKEW, GOOD], [("L macula", "adequate", 2)]),
        ([], [TEMPORAL], [(None, "retake", 1)]),
    ],
)
def test_each_field_shows_its_best_photograph(protocol, photographs, tiles):
    fields = fields_of(site(protocol), study(site(protocol), *photographs))
    assert [(field.view, field.state, field.job and field.job.id) for field in fields] == tiles


def test_a_good_retake_settles_its_own_eye_and_a_whole_visit_settles_all():
    jobs = study(site(), ASKEW, ASKEW, ASKEW, GOOD)
    for job, side in zip(jobs, ("L", "R", None), strict=False):
        job.side, job.concern = side, "retake"
    new = grade(Result(GOOD, 704, 704, None), (), None)
    assert retakes_settled(site(), jobs, 4, new) == [1]
    assert retakes_settled(site(["L macula"]), jobs, 4, new) == [1, 2, 3]
