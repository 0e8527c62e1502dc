"""An old library, another user's home, a lost result and a camera that has lost its colours."""

import os
import pwd
import sqlite3
from pathlib import Path

import pytest
from tests.rig import camera
from tests.rig.offline import Offline, destination
from tests.rig.programs import until

from fundus_db import jobs
from fundus_db.database import Database, DatabaseError
from fundusd.config import DEFAULT_KINDS
from fundusd.store.spool import Spool
from fundusd.work.job import Attempt


def test_sqlite_without_returning_is_refused_before_a_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(DatabaseError, match=r"needs 3\.35 or later"):
        Database(tmp_path / "queue")
    assert not (tmp_path / "queue").exists()


@pytest.mark.parametrize("owner", [pwd.getpwnam("nobody").pw_uid, 54321])
def test_root_leaves_its_home_behind_when_it_becomes_the_owner(tmp_path, monkeypatch, owner):
    """libpq looks there for a certificate, and fails where it may not look."""
    monkeypatch.setenv("HOME", "/root")
    with monkeypatch.context() as as_root:
        as_root.setattr(Path, "stat", lambda _: os.stat_result([0, 0, 0, 0, owner, 1, 0, 0, 0, 0]))
        for call in ("geteuid", "umask", "chdir", "setgroups", "setgid", "setuid"):
            as_root.setattr(os, call, lambda *_: 0)
        Spool(tmp_path).become_owner()
    assert os.environ["HOME"] == (str(tmp_path) if owner == 54321 else pwd.getpwuid(owner).pw_dir)


def test_objects_that_are_built_again_are_the_same_to_the_byte(tmp_path):
    site = Offline(tmp_path, destinations=[destination(send=[*DEFAULT_KINDS])])
    job = jobs.claim(site.receive(camera.photograph()).database)._replace(received_at=86400e4)
    digests = []
    for token in ("first", "second"):
        attempt = Attempt(site.settings, site.spool, site.database, job._replace(token=token))
        objects = attempt.run(lambda _: None).objects
        digests.append({kind: objects[kind]["digest"] for kind in DEFAULT_KINDS})
        assert b"199705" in (site.spool.root / objects["report"]["file"]).read_bytes()
    assert digests[0] == digests[1]


def test_a_camera_whose_photographs_are_skipped_for_their_pixels_is_heard_of(serve):
    daemon, small = serve(), camera.retina()[::4, ::4, [1, 1, 1]]
    capture = {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.7", "Modality": "OT"}
    daemon.send(*(camera.native(small, **capture) for _ in range(5)), ae_title="SCANNER")
    daemon.send(*(camera.native(small) for _ in range(5)))
    assert {job.state for job in daemon.settled()} == {"skipped"}
    until(lambda: "photographs from CAMERA show no fundus" in daemon.get("/health"))
    assert "SCANNER" not in daemon.get("/health")
    assert 'skipped_for_pixels_total{camera="CAMERA",sender="CAMERA"} 5' in daemon.get("/metrics")
    daemon.send(camera.photograph())
    until(lambda: '"status":"ok"' in daemon.get("/health"))
