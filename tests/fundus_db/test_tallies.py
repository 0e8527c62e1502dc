"""Cameras and their totals: what is counted, what outlasts pruning, and what it costs."""

import random
from dataclasses import replace

from sqlalchemy import event, text
from tests.fundus_db.test_queue import ARCHIVED, add, deliver_all, done

from fundus_db import actions, cameras, jobs, pruning, queries, tallies
from fundus_db.cameras import Provenance
from fundus_db.database import Database
from fundus_db.jobs import Grade, Outcome
from fundus_db.queries import Selection
from fundus_db.tables import REPLAY, JobState

ROOM = Provenance("CAMERA/ROOM", operator="Ida", study_date="20260131", accession_number="A-77")
GOOD = Grade("R macula", "R", False, True, True)
BLURRED = GOOD._replace(clear=False, advice="refocus")
ASKEW = Grade(None, "L", False, True, False, "aim lower")


def finish(database, grade, **more):
    job = jobs.claim(database)
    outcome = replace(done(job.token, **more), grade=grade, view=grade.covers)
    assert jobs.finish(database, job.id, job.token, outcome)


def take(database, number, grade, provenance=ROOM, uid=None, **more):
    add(database, number, uid, provenance=provenance)
    finish(database, grade, **more)


def counted(database, by="camera"):
    while tallies.count_due(database):
        pass
    return {
        total[by]: {name: total[name] for name in tallies.COUNTS if total[name]}
        for total in tallies.totals(database, by)
    }


def test_each_photograph_counts_once_through_replays_corrections_and_pruning(database):
    take(database, 1, BLURRED)
    assert counted(database) == {"CAMERA/ROOM": {"photographs": 1, "unclear": 1}}
    take(database, 2, GOOD)
    take(database, 3, ASKEW)
    take(database, 4, Grade(disputed=True))
    take(database, 5, GOOD, uid="2", copy_of=2)
    add(database, 6, provenance=ROOM._replace(camera="CAMERA/VAN", study_date="20260201"))
    job = jobs.claim(database)
    jobs.finish(database, job.id, job.token, Outcome(JobState.SKIPPED, "a scan"))
    room = {"photographs": 4, "unclear": 1, "badly_positioned": 1, "disputed": 1, "retaken": 1}
    van = {"photographs": 1, "skipped": 1}
    assert counted(database) == {"CAMERA/ROOM": room, "CAMERA/VAN": van}

    deliver_all(database)
    actions.replay(database, 3, None, None, send=True)
    finish(database, ASKEW._replace(positioned=True))
    take(database, 7, GOOD, uid="4", corrects=4, revision=1)
    deliver_all(database)
    deliver_all(database)  # What was replayed goes after what is live.
    for number in (1, 2, 3, 7):
        assert pruning.prune(database, number, ARCHIVED, "a test")
    room = {"photographs": 4, "unclear": 1, "retaken": 1, "corrected": 1}
    assert counted(database, "month") == {"2026-01": room, "2026-02": van}
    assert tallies.recent_cameras(database, 9) == [("CAMERA", "CAMERA/ROOM")]
    pruned = queries.whole_job(database, 1)
    assert (pruned.accession_number, pruned.study_date) == ("", "202601")


def test_the_totals_are_the_same_whenever_they_are_brought_up_to_date(new_database):
    draw, eager, lazy = random.Random(0), new_database(), new_database()
    for number in range(1, 25):
        grade, again = draw.choice([GOOD, BLURRED, ASKEW]), draw.randint(1, 3 * number)
        where = ROOM._replace(camera=draw.choice("AB"))
        for database in (eager, lazy):
            if again < number and actions.replay(database, again, None, None, send=True):
                finish(database, grade)
            take(database, number, grade, where)
        counted(eager)
    assert counted(eager) == counted(lazy)
    assert sum(total["photographs"] for total in counted(lazy).values()) == 24
    eager.close()
    lazy.close()


def test_the_latest_photograph_is_live_of_today_of_that_camera_and_recent(database):
    def latest(seconds=600):
        job = cameras.latest_live(database, ROOM.camera, ROOM.study_date, seconds)
        return job and job.id

    take(database, 1, GOOD)
    take(database, 2, GOOD)
    actions.replay(database, 1, None, None, send=True)
    finish(database, GOOD)
    take(database, 3, GOOD, ROOM._replace(camera="CAMERA/VAN"))
    take(database, 4, GOOD, ROOM._replace(study_date="20260130"))
    take(database, 5, GOOD, uid="1", copy_of=1)
    take(database, 6, GOOD, uid="1", corrects=1, revision=1)
    add(database, 7, provenance=ROOM, priority=REPLAY)
    add(database, 8, uid="1", provenance=ROOM)
    assert latest() == 2
    with database.write() as tx:
        tx.run(text("UPDATE jobs SET received_at = received_at - 601"))
    assert (latest(), latest(900)) == (None, 2)
    assert [job.id for job in queries.find(database, Selection(cameras=("CAMERA/VAN",)))] == [3]


_FILL = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :count)
INSERT INTO jobs (file, digest, size, received_at, sender, camera, sop_instance_uid,
    study_instance_uid, patient_id, patient_name, name_key, identity, state, verdict, unrouted,
    pruned, priority, crashes, replay, send, revision, reuses_uid, tally_due)
SELECT i, i, 1, 1e9 + i * 1e7 / :count, 'PACS', 'PACS/' || (i / 4 % 5), i, i / 4, '', '', '', '',
    'done', 'ok', 0, 0, 0, 0, 1, 1, 0, 0, 1 FROM n
"""


def steps(path, count):
    """The instructions that SQLite runs for the report and the cameras' pages."""
    database, ticks = Database(path), []
    with database.write() as tx:
        tx.run(text(_FILL), count=count)
    assert counted(database, "sender") == {"PACS": {"photographs": count}}
    take(database, 0, GOOD, ROOM._replace(camera="PACS/1"))

    @event.listens_for(database._engine, "checkout")
    def watch(connection, *_):
        connection.set_progress_handler(lambda: ticks.append(1), 10)

    counted(database)
    tallies.totals(database, "operator", "month")
    tallies.recent_cameras(database, 99)
    assert cameras.latest_live(database, "PACS/1", ROOM.study_date, 600)
    assert not cameras.latest_live(database, "PACS/2", ROOM.study_date, 600)
    for states in ((), ("failed",), ("held",)):
        list(queries.find(database, Selection(cameras=("PACS/1",), states=states), 9))
    database.close()
    return len(ticks)


def test_the_report_and_a_cameras_pages_take_no_more_work_with_fifty_times_the_jobs(tmp_path):
    assert 0 < steps(tmp_path / "many", 10_000) < 1.2 * steps(tmp_path / "few", 200)
