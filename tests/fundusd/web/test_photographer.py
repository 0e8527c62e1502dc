"""A visit with a retake on the photographer's screen, and what the report then says."""

import csv
import io
import os
from datetime import datetime
from pathlib import Path

import cv2
from playwright.sync_api import expect
from sqlalchemy import text
from tests.fundusd.web.test_pages import client
from tests.rig import camera
from tests.rig.browser import logged_in
from tests.rig.inputs import aperture
from tests.rig.programs import records

from fundusd.config import Settings
from fundusd.web import photographer, report
from fundusd.web.metrics import MOST_CAMERAS, Metrics
from fundusd.work.messages import Finished

ROOM = {
    "StationName": "Room 1",
    "DeviceSerialNumber": "77",
    "ManufacturerModelName": "M-45",
    "InstitutionName": "North",
    "OperatorsName": "=Example^Operator",
}
NAME = "CAMERA/Room 1/77"


def test_a_photographer_sees_a_retake_through_and_the_report_counts_it(serve, tmp_path):
    shots = Path(os.environ.get("FUNDUSD_SCREENSHOTS", tmp_path))
    daemon = serve(cameras=[{"name": NAME, "protocol": ["R macula", "L macula"]}])
    today = ROOM | {"StudyDate": f"{datetime.now().astimezone():%Y%m%d}"}
    visit = {"PatientName": "Example^In the chair", "StudyInstanceUID": "2.25.1", **today}
    url, soon = f"http://127.0.0.1:{daemon.web}", {"timeout": 30_000}
    with logged_in(daemon, "/cameras") as page:
        page.get_by_role("link", name=NAME).click()
        screen, tiles = page.locator("main"), page.locator(".tile")

        def look(name):
            for image in page.locator("img").all():
                expect(image).to_have_js_property("naturalWidth", camera.SIZE, **soon)
            page.screenshot(path=shots / f"{name}.png")

        expect(screen).to_contain_text("Waiting for a photograph")
        daemon.send(camera.photograph(aperture((400, 565), 130), **visit))
        expect(screen).to_contain_text("Retake needed", **soon)
        assert len(daemon.jobs("retake")) == 1
        daemon.send(camera.photograph(cv2.GaussianBlur(camera.retina(), (0, 0), 6), **visit))
        expect(screen).to_contain_text("Refocus", **soon)
        look("retake")

        daemon.send(
            camera.photograph(**visit, AccessionNumber="A-1"),
            camera.photograph(PatientName="Other^Room", **today | {"StationName": "Room 2"}),
            camera.photograph(PatientName="Other^Day", StudyDate="20200101", **ROOM),
        )
        daemon.settled()
        expect(tiles).to_contain_text(["Missing", "Adequate"], **soon)
        expect(screen).to_contain_text("Example, In the chair")
        expect(screen).not_to_contain_text("Other")
        look("missing")
        daemon.send(camera.photograph(camera.another_picture(0), **visit))
        expect(screen).to_contain_text("All fields adequate", **soon)
        assert not daemon.jobs("retake")
        look("adequate")

        # The next patient has the last one's ID and study by mistake.
        daemon.send(camera.photograph(**visit | {"PatientName": "<b>Next"}))
        expect(screen).to_contain_text("<b>Next", **soon)
        expect(tiles).to_contain_text(["Missing", "Adequate"], **soon)
        with daemon.database.write() as tx:
            tx.run(text("UPDATE jobs SET received_at = received_at - 600"))
        expect(screen).to_contain_text("Waiting for a photograph", **soon)

        page.goto(f"{url}/report")
        expect(page.locator("tbody tr").first).to_contain_text(NAME)
        expect(page.locator("svg rect")).to_have_count(14)
        look("report")
        page.get_by_role("link", name="By operator").click()
        expect(page.locator("tbody th")).to_have_text("=Example, Operator")
        metrics = daemon.get("/metrics")
        assert f'fundusd_inadequate_total{{camera="{NAME}",sender="CAMERA"}} 2.0' in metrics

        for _, path, _ in (*photographer.ROUTES, *report.ROUTES):
            reply = client().get(url + path.replace("{camera:path}", NAME))
            assert reply.url.startswith(f"{url}/login")
        page.goto(f"{url}/cameras/{NAME}")
        daemon.stop()
        expect(screen).to_have_text("No connection to fundusd", **soon)
    assert "Example" not in daemon.log

    exported = list(csv.DictReader(io.StringIO(daemon.command("export", "--camera", NAME).stdout)))
    assert [row["job"] for row in exported] == [*"123567"]
    assert list(exported[2].values())[-8:] == [
        *(NAME, "Room 1", "77", "M-45", "North"),
        *("'=Example^Operator", today["StudyDate"], "A-1"),
    ]
    room, other = records(daemon.command("report", "--format", "jsonl"))
    assert (room["camera"], room["photographs"], room["retaken"]) == (NAME, 6, 0.3333)
    assert (other["photographs"], other["unclear"]) == (1, 0)
    table = daemon.command("report", "--by", "month").stdout.splitlines()
    assert table[1].split()[:4] == ["2020-01", "1", "0.0", "%"]


def test_the_cameras_in_the_metrics_are_bounded(database):
    metrics = Metrics(Settings(), None, database)
    for number in range(2 * MOST_CAMERAS):
        metrics.count_verdict(Finished("PACS", "ok", True, False, f"PACS/{number}", True))
    (family,) = (one for one in metrics.registry.collect() if one.name == "fundusd_inadequate")
    counts = {s.labels["camera"]: s.value for s in family.samples if s.name.endswith("_total")}
    assert (len(counts), counts["other"]) == (MOST_CAMERAS + 1, MOST_CAMERAS)
