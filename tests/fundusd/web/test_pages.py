"""The review pages, in Chromium and by plain HTTP."""

import csv
import io
import os
import re
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect, sync_playwright
from tests.rig import camera
from tests.rig.certificates import Authority
from tests.rig.daemon import Daemon
from tests.rig.inputs import aperture
from tests.rig.pacs import Pacs
from tests.rig.programs import need, records, until

from fundusd.web.logins import FAILURES_A_MINUTE
from fundusd.web.pages import ROUTES

PASSWORD = "correct hörse battery"
SCRIPT = "<script>document.title='run'</script>"
PROTOCOL = ["R macula", "L macula"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pacs = Pacs().start()
    daemon = Daemon(
        tmp_path_factory.mktemp("site"),
        destinations=[pacs.destination()],
        analysis={"protocol": PROTOCOL},
    ).start()
    whole = {"PatientName": "Example^Both eyes", "PatientID": "EX-1", "StudyInstanceUID": "2.25.1"}
    wrong = camera.photograph(PatientName="Example^Misfiled", PatientID="EX-5")
    daemon.send(
        camera.photograph(**whole),
        camera.photograph(camera.another_picture(0), **whole),
        camera.photograph(PatientName="Example^Side", PatientID="EX-2", ImageLaterality="R"),
        camera.photograph(aperture((400, 565), 130), PatientName="Example^Blink", PatientID="EX-3"),
        camera.photograph(PatientName=SCRIPT, PatientID=""),
        camera.compressed(camera.jpeg()[:999], PatientName="Example^Cut off", PatientID="EX-4"),
        wrong,
    )
    daemon.settled()
    daemon.send(camera.changed(wrong, PatientName="Example^Refiled", PatientID="EX-6"))
    daemon.settled()
    daemon.command("user", "add", "Ann", input=PASSWORD + "\r\n")
    daemon.url = f"http://127.0.0.1:{daemon.web}"
    yield daemon
    daemon.stop()
    pacs.stop()


def client():
    session = requests.Session()
    session.trust_env = False
    return session


def log_in(url, name="ann", password=PASSWORD, **options):
    session = client()
    return session, session.post(f"{url}/login", {"name": name, "password": password}, **options)


def test_export_says_what_each_study_lacks_and_without_a_protocol_says_nothing(site, tmp_path):
    lacks = {
        row["job"]: row["study_lacks"]
        for row in records(site.command("export", "--format", "jsonl"))
    }
    assert lacks == {1: [], 2: [], 3: PROTOCOL, 4: PROTOCOL, 5: ["R macula"], 8: ["R macula"]}
    table = list(csv.DictReader(io.StringIO(site.command("export").stdout)))
    assert [row["study_lacks"] for row in table[1:3]] == ["nothing", "R macula, L macula"]
    plain = Daemon(tmp_path, storage={"directory": str(site.spool.root)})
    assert {
        row["study_lacks"] for row in records(plain.command("export", "--format", "jsonl"))
    } == {None}


def test_without_a_login_no_page_picture_or_action_answers(site):
    for method, path, _ in ROUTES:
        for cookies in ({}, {f"fundusd-{site.web}": "guess"}):
            reply = client().request(method, site.url + path.format(job=5), cookies=cookies)
            assert reply.url.startswith(f"{site.url}/login") and "Example" not in reply.text
    assert log_in(site.url, password="wrong")[1].status_code == 403
    assert log_in(site.url, name="nobody")[1].status_code == 403
    assert site.jobs("held")


def test_a_forged_form_is_refused(site):
    session, home = log_in(site.url)
    token = re.search(r'name="token" value="(\w+)"', home.text)[1]
    for form, headers in (
        ({}, {}),
        ({"token": "é"}, {}),
        ({"token": token}, {"Origin": "http://127.0.0.1:1"}),
        ({"token": token}, {"Origin": "null"}),
        ({"token": token}, {"Sec-Fetch-Site": "same-site"}),
    ):
        assert session.post(f"{site.url}/jobs/5/retry", form, headers=headers).status_code == 403
    assert session.get(f"{site.url}/jobs/5/retry").status_code == 405
    assert session.post(f"{site.url}/login", {"name": "a" * 9000}).status_code == 413
    assert site.jobs("held")
    form = {"name": "ann", "password": PASSWORD, "back": "//elsewhere.example"}
    assert session.post(f"{site.url}/login", form, allow_redirects=False).headers["Location"] == "/"


def test_odd_addresses_get_a_plain_answer(site):
    session, _ = log_in(site.url)
    answers = {
        "/jobs/99": 404,
        "/jobs/" + "9" * 30: 404,
        "/jobs/6/picture.jpg": 404,
        "/jobs/6": 200,
        "/studies?since=soon": 400,
        "/studies?state=odd": 400,
        "/studies?search=%00%ff&after=x": 200,
    }
    assert {path: session.get(site.url + path).status_code for path in answers} == answers


def test_an_operator_works_through_the_pages_by_keyboard_and_mouse(site, tmp_path):
    shots = Path(os.environ.get("FUNDUSD_SCREENSHOTS", tmp_path))
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=need("chromium"), args=quiet)
        page, asked = browser.new_page(viewport={"width": 1200, "height": 700}), []
        page.on("request", lambda request: asked.append(request.url))

        def look(name):
            page.wait_for_load_state("load")
            page.screenshot(path=shots / f"{name}.png", full_page=True)

        page.goto(site.url)
        expect(page.get_by_label("Name")).to_be_focused()
        page.keyboard.type("ann")
        page.keyboard.press("Tab")
        page.keyboard.type(f"{PASSWORD}\n")
        for section, name in {
            "failed": "Cut off",
            "held": SCRIPT,
            "withdraw": "Misfiled",
            "retake": "Blink",
            "disputed": "Side",
            "lacking": "lacks R macula",
        }.items():
            expect(page.locator(f"#{section}")).to_contain_text(name)
        assert page.title() == "Overview · fundusd" and not page.locator("script").count()
        look("overview")

        page.get_by_role("button", name="Release job 5").press("Enter")
        expect(page.locator("#held")).to_have_count(0)
        page.get_by_role("button", name="Dismiss job 4").click()
        expect(page.locator("#retake")).to_have_count(0)

        page.get_by_role("link", name="Studies").click()
        expect(page.locator("tbody tr")).to_have_count(7)
        look("studies")
        page.get_by_role("searchbox").fill("example, BOTH")
        page.keyboard.press("Enter")
        expect(page.locator("tbody tr")).to_have_count(1)
        page.get_by_role("link", name="Example, Both eyes").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("all fields")
        expect(page.locator("img").last).to_have_js_property("naturalWidth", camera.SIZE)
        look("study")
        page.get_by_role("link", name="Job 1").click()
        expect(page.locator("#result")).to_contain_text(re.compile(r"Disc\s*1\d\d, 3\d\d\s*9\d %"))
        expect(page.get_by_role("img")).to_have_js_property("naturalWidth", camera.SIZE)
        look("photograph")
        page.get_by_role("button", name="Replay job 1").click()
        expect(page.locator("#history")).to_contain_text("replay was asked for by ann")
        page.get_by_role("button", name="Log out").click()
        page.goto(f"{site.url}/jobs/1")
        expect(page.get_by_label("Password")).to_be_visible()
    assert all(url.startswith(site.url) for url in asked)

    jobs = site.settled()
    assert jobs[0].replay == 2 and [d.state for d in jobs[4].deliveries] == ["sent"] * 4
    audit = [(e["event"], e.get("jobs")) for e in site.events() if e.get("user") == "ann"]
    for line in (
        ("retry", [5]),
        ("dismiss", [4]),
        ("replay", [1]),
        ("viewed study", [1, 2]),
        ("viewed picture", [1]),
    ):
        assert line in audit
    assert "EX-" not in site.log and "example" not in site.log.lower()


def test_the_pages_open_with_the_first_user_and_close_for_one_who_is_removed(serve):
    daemon = serve()
    url = f"http://127.0.0.1:{daemon.web}"
    assert {client().get(url + path).status_code for path in ("/", "/login", "/style.css")} == {403}
    assert "ok" in daemon.get("/health") and "fundusd_" in daemon.get("/metrics")
    assert "10 to 256" in daemon.command("user", "add", "ann", input="short", status=2).stderr
    for name in ("ann", "bo"):
        daemon.command("user", "add", name, input=PASSWORD)
    session, home = log_in(url)
    assert "Nothing does" in home.text
    daemon.command("user", "remove", "ann")
    assert "/login" in session.get(url).url
    until(lambda: log_in(url, "bo", "wrong")[1].status_code == 429)
    assert daemon.log.count("login refused") <= 2 * FAILURES_A_MINUTE


def test_beyond_loopback_the_pages_answer_only_over_tls(running, tmp_path):
    # This is loopback too, but fundusd cannot tell from the way that it is written.
    daemon = Daemon(tmp_path, web={"host": "127.1"})
    daemon.command("user", "add", "ann", input=PASSWORD)
    running(daemon)
    assert "need `tls`" in log_in(f"http://127.0.0.1:{daemon.web}")[1].text
    assert "ok" in daemon.get("/health")
    daemon.stop()
    papers = Authority(tmp_path / "ca").issue("pages")
    trust = papers.pop("trust")
    daemon.configure(web={"host": "127.1", "tls": papers})
    session, home = log_in(f"https://127.0.0.1:{daemon.start().web}", verify=trust)
    assert "Needs a person" in home.text and all(cookie.secure for cookie in session.cookies)
