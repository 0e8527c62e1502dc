"""The unit, the alert rules, the Orthanc example and the manual, held to the code."""

import json
import re
import sys
from pathlib import Path

from pydicom import uid
from tests.rig import camera
from tests.rig.pacs import Orthanc
from tests.rig.programs import run, until
from typer.main import get_command

from fundusd import limits
from fundusd.admin.check import forms_by_kind
from fundusd.admin.retrieve import FIND, MOVE
from fundusd.cli.main import app
from fundusd.deliver import cstore
from fundusd.deliver.commitment import COMMITMENT
from fundusd.images.scope import ANALYSED_CLASSES
from fundusd.objects import codes
from fundusd.receive import scp

ROOT = Path(__file__).parents[2]


def test_the_unit_is_sound_and_hardened(tmp_path):
    unit = tmp_path / "fundusd.service"
    text = (ROOT / "systemd/fundusd.service").read_text()
    unit.write_text(text.replace("/opt/fundusd/current/bin/fundusd", sys.executable))
    verified = run("systemd-analyze", "verify", unit)
    assert "fundusd" not in verified.stdout + verified.stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_each_alert_fires_when_it_should_on_metrics_that_exist_and_is_in_the_manual(serve):
    rules = (ROOT / "deploy/alerts.yml").read_text()
    run("promtool", "check", "rules", ROOT / "deploy/alerts.yml")
    run("promtool", "test", "rules", Path(__file__).with_name("alert_cases.yml"))
    metrics = serve().get("/metrics")
    assert [
        name for name in re.findall(r"fundusd_\w+", rules) if f"# TYPE {name} " not in metrics
    ] == []
    manual = (ROOT / "docs/operating.md").read_text()
    assert [alert for alert in re.findall(r"alert: (\w+)", rules) if alert not in manual] == []


def test_orthanc_with_the_example_routes_a_photograph_and_gets_its_results(
    running, serve, tmp_path
):
    orthanc, example = (
        Orthanc(tmp_path / "orthanc"),
        json.loads((ROOT / "deploy/orthanc.json").read_text()),
    )
    daemon = serve(destinations=[orthanc.destination()], senders=[{"ae_title": "ORTHANC"}])
    example["DicomModalities"]["fundusd"][2] = daemon.port
    example["LuaScripts"] = [
        str(ROOT / "deploy" / Path(script).name) for script in example["LuaScripts"]
    ]
    (tmp_path / "orthanc/fundusd.json").write_text(json.dumps(example))
    camera.store(running(orthanc).port, daemon.file(camera.photograph()))
    until(lambda: len(orthanc.json("/instances")) == 5)
    assert [job.sender for job in daemon.settled()] == ["ORTHANC"]


def test_the_conformance_statement_names_what_the_code_does_and_nothing_else():
    text = (ROOT / "docs/conformance.md").read_text()
    forms = [
        form for kind in ("enhanced", "comprehensive") for form in forms_by_kind(kind).values()
    ]
    used = {
        *ANALYSED_CLASSES,
        cstore.VERIFICATION,
        *(form.sop_class for form in (COMMITMENT, FIND, MOVE)),
        *(form.sop_class for form in forms),
    }
    used |= {syntax for form in forms for syntax in form.syntaxes}
    rows = re.findall(r"\| ([^|]+) \| `(1\.2\.840\.10008[\d.]+)`", text)
    assert {number for _, number in rows} == used
    assert [name for name, number in rows if name != uid.UID(number).name] == []

    statuses = (
        0,
        scp.OUT_OF_RESOURCES,
        scp.WRONG_CLASS,
        scp.NOT_UNDERSTOOD,
        *cstore._SUCCESS,
        *cstore._REFUSAL,
    )
    assert set(re.findall(r"`([0-9A-F]{4})`", text)) == {f"{status:04X}" for status in statuses}
    private = [
        code
        for code in vars(codes).values()
        if getattr(code, "scheme_designator", "") == codes.PRIVATE_SCHEME
    ]
    listed = re.findall(r"\| `([A-Z_]+)` \| ([^|]+) \|", text.partition("## Private codes")[2])
    assert set(listed) == {(code.value, code.meaning) for code in private}
    sizes = (
        f"{limits.INSTANCE_BYTES >> 20} MB",
        f"{limits.PIXELS // 10**6} megapixels",
        f"{limits.ASSOCIATIONS} associations",
        f"{limits.SECONDS} s",
    )
    assert [size for size in sizes if size not in text] == []


def test_the_manual_names_every_command_and_option():
    text = (ROOT / "docs/commands.md").read_text()
    commands = dict(get_command(app).commands)
    for group in ("queue", "user"):
        commands |= {f"{group} {name}": one for name, one in commands.pop(group).commands.items()}
    options = {
        option
        for command in commands.values()
        for parameter in command.params
        for option in parameter.opts
        if option.startswith("--")
    }
    assert [name for name in commands if f"fundusd {name}" not in text] == []
    assert set(re.findall(r"--[a-z][a-z-]+", text)) - {"--help", "--version"} == options
