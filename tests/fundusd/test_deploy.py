"""The unit, the alert rules, the Orthanc example and the manual, held to the code."""

import json
import re
import sys
from pathlib import Path

from tests.rig import camera
from tests.rig.daemon import Daemon
from tests.rig.pacs import Orthanc
from tests.rig.programs import need, run, until
from typer.main import get_command

from fundusd.cli.main import app
from fundusd.images.scope import ANALYSED_CLASSES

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


def test_the_tutorials_recipe_and_route_bring_a_jpeg_file_its_results(running, tmp_path):
    route = ROOT / "deploy/route-to-fundusd.lua"
    assert set(re.findall(r"\['([\d.]+)'\] = true", route.read_text())) == {*ANALYSED_CLASSES}
    daemon = Daemon(tmp_path)
    modalities = {"fundusd": ["FUNDUSD", "127.0.0.1", daemon.port]}
    orthanc = Orthanc(tmp_path / "orthanc", DicomModalities=modalities, LuaScripts=[str(route)])
    daemon.configure(destinations=[running(orthanc).destination(send=["report", "preview"])])
    running(daemon)
    (recipe,) = re.findall(r"```sh\n(img2dcm.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    recipe = recipe.replace("4242", str(orthanc.port)).replace("storescu", need("storescu"))
    camera.save(camera.jpeg(), tmp_path / "eye.jpg")
    for kind in ("--vl-photo", "--sec-capture", "--new-sc"):
        run("sh", "-ec", recipe.replace("--vl-photo", kind), cwd=tmp_path)
    until(lambda: len(daemon.jobs()) == 3)
    assert [(job.verdict, job.patient_id) for job in daemon.settled()] == [("ok", "P001")] * 3
    assert [len(files) for files in orthanc.studies().values()] == [3] * 3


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
