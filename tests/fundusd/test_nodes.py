"""Several daemons on one PostgreSQL queue and one spool."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from tests.campaign import accounts
from tests.campaign.stories import story
from tests.rig import camera
from tests.rig.daemon import Daemon
from tests.rig.programs import records, until

from fundus_db import queries

PHOTOGRAPHS = 90


def signal_node(node, number):
    for pid in (node.process.pid, *node.children()):
        os.kill(pid, number)


def freeze_with_a_job(node):
    """Returns the job that the node holds, and cannot now finish."""
    while True:
        seen = node.log.count('"claimed"')
        until(lambda seen=seen: node.log.count('"claimed"') > seen, pause=0.001)
        signal_node(node, signal.SIGSTOP)
        last = [event for event in node.events() if event["event"] == "claimed"][-1]["job"]
        if queries.whole_job(node.database, last).state == "running":
            return last
        signal_node(node, signal.SIGCONT)


def test_nothing_is_lost_or_doubled_as_nodes_die_and_freeze_and_the_database_restarts(
    running, postgres, pacs, tmp_path
):
    storage = {"directory": str(tmp_path / "spool"), "database": postgres.new_database()}
    nodes = [
        Daemon(tmp_path / name, storage=storage, destinations=[pacs.destination()])
        for name in "abc"
    ]
    with ThreadPoolExecutor(3) as pool:
        steady, killed, frozen = pool.map(running, nodes)
    acknowledged, faults_over = {}, []

    def send():
        while len(acknowledged) < PHOTOGRAPHS or not faults_over:
            number = len(acknowledged)
            (shot,) = story(number, "plain")
            file, tries = camera.save(shot.content, tmp_path / "sent.dcm"), 0
            while camera.store(nodes[(number + tries) % 3].port, file, timeout=1) != [0]:
                tries += 1
                assert tries < 500
                time.sleep(0.02)
            acknowledged[f"2.25.1{number}"] = [shot]

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        try:
            orphaned = freeze_with_a_job(killed)
            signal_node(killed, signal.SIGKILL)
            taken_over = freeze_with_a_job(frozen)
            until(
                lambda: all(
                    queries.whole_job(steady.database, job).state == "done"
                    for job in (orphaned, taken_over)
                ),
                30,
            )
            signal_node(frozen, signal.SIGCONT)
            postgres.crash()
            until(lambda: "out of reach" in steady.log)
            postgres.start()
        finally:
            signal_node(frozen, signal.SIGCONT)
            faults_over.append(True)
        sending.result()
    steady.database.close()
    steady.settled(90)
    assert all(
        len(queries.whole_job(steady.database, job).results) == 1 for job in (orphaned, taken_over)
    )
    assert all(
        "lease ran out" in steady.command("queue", "show", job).stdout
        for job in (orphaned, taken_over)
    )
    killed.start()
    until(lambda: not steady.stray_files())
    steady.settled()
    assert list(accounts.breaches(steady, pacs, acknowledged)) == []
    assert all('"where"' not in node.log for node in nodes)


def test_one_command_moves_a_site_and_a_backup_moves_it_again(running, postgres, pacs, tmp_path):
    daemon = running(Daemon(tmp_path, destinations=[pacs.destination()]))
    daemon.send(first := camera.photograph(PatientID="BEFORE"), camera.photograph(PatientID=""))
    daemon.settled()
    daemon.command("user", "add", "ann", input="a long password")
    before = records(daemon.command("queue", "list", "--format", "jsonl"))
    daemon.configure(
        storage={"database": postgres.new_database()}, destinations=[pacs.destination()]
    )
    assert "Another fundusd" in daemon.command("migrate", status=2).stderr
    daemon.stop()
    assert "Move it with `fundusd migrate`" in daemon.command("serve", status=2).stderr
    assert "Moved 2 jobs" in daemon.command("migrate").stderr
    assert records(daemon.command("queue", "list", "--format", "jsonl")) == before
    assert daemon.command("user", "list").stdout == "ann\n"

    del daemon.database
    daemon.start().send(first, camera.photograph(PatientID="AF\0TER"))
    assert [job.id for job in daemon.settled()] == [1, 2, 3] and len(pacs.objects("report")) == 2
    daemon.command("backup", tmp_path / "backup")
    daemon.stop()

    for wrong, cause in (
        ({}, "belongs with PostgreSQL"),
        ({"database": postgres.new_database()}, "another database"),
    ):
        assert cause in Daemon(tmp_path, storage=wrong).command("serve", status=2).stderr
    restored = Daemon(
        tmp_path, storage={"directory": "backup", "database": postgres.new_database()}
    )
    assert "Moved 3 jobs" in restored.command("migrate").stderr
    assert [row["job"] for row in records(restored.command("export", "--format", "jsonl"))] == [
        1,
        2,
        3,
    ]


def test_a_node_without_workers_receives_for_another(running, postgres, tmp_path):
    storage = {"directory": str(tmp_path / "spool"), "database": postgres.new_database()}
    door = running(Daemon(tmp_path / "door", storage=storage, analysis={"workers": 0}))
    assert door.send(camera.photograph()) == [0] and '"ok"' in door.get("/health")
    assert [job.state for job in door.jobs()] == ["queued"]
    running(Daemon(tmp_path / "room", storage=storage))
    assert [job.verdict for job in door.settled()] == ["ok"]
    unmounted = Daemon(tmp_path / "lost", storage=storage | {"directory": "empty"})
    assert "Is it mounted?" in unmounted.command("serve", status=2).stderr
