"""The queue and the pages with a million jobs stored, and PostgreSQL under sixteen workers."""

import multiprocessing
import sqlite3
import time
from contextlib import ExitStack, closing
from statistics import median

import requests
from benchmarks.serving import node, seconds_a_job, started
from benchmarks.timing import race, row, sized
from sqlalchemy import insert, text
from tests.rig import camera
from tests.rig.postgres import Postgres
from tests.rig.programs import until

from fundus_db import deliveries, jobs, queries, tallies
from fundus_db.database import Database
from fundus_db.deliveries import NewDelivery
from fundus_db.duplicates import Comparison
from fundus_db.queries import Selection
from fundus_db.tables import Job, JobState
from fundus_detector.detector import load_detector
from fundusd.analysis.pipeline import analyse

# One in 100 each is failed, held, ungradable
# and in dispute. There are 20 senders, and four photographs in a study.
_FILL = """
WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
INSERT INTO jobs (id, file, digest, size, received_at, sender, sop_instance_uid, study_instance_uid,
    patient_id, patient_name, name_key, identity, state, verdict, view, concern, unrouted, pruned,
    priority, crashes, replay, send, revision, reuses_uid, camera, operator, covers, tally_due)
SELECT i, 'photographs/' || i, i, 1, 1e9 + i * 1e8 / {count}, 'CAMERA' || (i / 8 % 20), '1.' || i,
    '2.' || (i / 4), i / 4, 'A^' || (i / 4), 'a ' || (i / 4), i,
    CASE WHEN i % 100 = 1 THEN 'failed' ELSE 'done' END, 'ok', 'R macula',
    CASE i % 100 WHEN 4 THEN 'retake' WHEN 5 THEN 'disputed' END, 0, 0, 0, 0, 0, 1, 0, 0,
    'CAMERA' || (i / 8 % 20) || '/ROOM', 'Operator ' || (i / 8 % 40), 'R macula', 1 FROM n;
INSERT INTO deliveries (job_id, received_at, destination, kind, file, sop_instance_uid, state,
    priority, due_at, attempts, offered, withdraw)
SELECT id, received_at, 'pacs', column1, file, id,
    CASE WHEN id % 100 = 2 THEN 'held' WHEN id % 10 = 3 THEN 'pending' ELSE 'sent' END,
    0, id, 1, 1, 0
FROM jobs, (VALUES ('report'), ('mask'), ('overlay')) WHERE state = 'done';
"""
_SELECTIONS = {
    "everything": Selection(),
    "a study that was sent": Selection(studies=("2.77",), states=("sent",)),
    "a study that is done": Selection(studies=("2.77",), states=("done",)),
    "two senders": Selection(senders=("CAMERA3", "NOBODY")),
    "a camera": Selection(cameras=("CAMERA3/ROOM",)),
    "failed or held": Selection(states=("failed", "held")),
    "sent, of a sender": Selection(senders=("CAMERA3",), states=("sent",)),
    "refused, of which there are none": Selection(states=("refused",)),
    "uncommitted, of which there are none": Selection(states=("uncommitted",)),
    "done, of a sender, long ago": Selection(senders=("CAMERA3",), states=("done",), before=1.03e9),
    "since a day": Selection(since=1.01e9),
}
_PAGES = (
    *("/", "/jobs/1", "/jobs/1/picture.jpg", "/jobs/900/study", "/studies"),
    *("/cameras", "/cameras/CAMERA", "/cameras/CAMERA3/ROOM", "/report", "/report?by=operator"),
    *(
        f"/studies?{query}"
        for query in (
            "search=777",
            "search=a",
            "state=held",
            "sender=CAMERA3",
            "lacking=on",
            "after=900",
        )
    ),
)


def million(samples):
    counts = sized((10**6, 10**4), (2000, 1000))
    with ExitStack() as stack:
        sites = [_filled(stack.enter_context(node(samples, 1)), count) for count in counts]
        for site in sites:
            site.send(camera.photograph(StudyDate=""))  # For the photographer's page to show.
        _worst(
            "`report`",
            {
                by: [lambda _, s=s, by=by: s.command("report", "--by", by) for s in sites]
                for by in ("camera", "month")
            },
        )
        _worst(
            "Pages",
            {
                path: [
                    lambda _, s=s, p=path: s.browser.get(s.url + p).raise_for_status()
                    for s in sites
                ]
                for path in _PAGES
            },
        )
        _worst(
            "Lists",
            {
                name: [
                    lambda _, s=s, one=one: list(queries.find(s.database, one, 50)) for s in sites
                ]
                for name, one in _SELECTIONS.items()
            },
        )
        for site in sites:
            site.stop()
            with site.database.write() as tx:
                tx.run(text("UPDATE jobs SET state = 'queued' WHERE id % 20 = 0"))
        claims = {"a job": jobs.claim, "deliveries": lambda d: deliveries.claim(d, "pacs", 30)}
        _worst(
            "Claims",
            {
                name: [lambda _, s=s, c=call: c(s.database) for s in sites]
                for name, call in claims.items()
            },
        )


def _filled(daemon, count):
    daemon.send(camera.photograph())
    daemon.settled()
    daemon.stop()
    daemon.configure(analysis={"protocol": ["R macula", "L macula"]})
    with closing(sqlite3.connect(daemon.spool.database)) as connection:
        connection.executescript("PRAGMA cache_size=-1000000;" + _FILL.format(count=count))
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    while tallies.count_due(daemon.database):
        pass
    daemon.start()
    daemon.command("user", "add", "bench", input="a long password")
    daemon.url, daemon.browser = f"http://127.0.0.1:{daemon.web}", requests.Session()
    daemon.browser.trust_env = False
    daemon.browser.post(
        f"{daemon.url}/login", {"name": "bench", "password": "a long password"}
    ).raise_for_status()
    return daemon


def _worst(kind, pairs):
    times = {name: race(15, *pair) for name, pair in pairs.items()}
    name = min(times, key=lambda name: median(times[name][1]) / median(times[name][0]))
    row(
        f"{kind} at a million jobs, the worst of {len(pairs)} ({name})",
        times[name][0],
        "at 10,000",
        times[name][1],
    )


def _take_jobs(url, stored, ready):
    database = Database(url)
    ready.wait()
    while job := jobs.claim(database):
        objects = {kind: {"file": job.token} for kind in ("report", "mask", "overlay")}
        routed = [NewDelivery("pacs", kind, job.token, job.token) for kind in objects]
        comparison = Comparison(bytes(1032))
        assert jobs.finish(
            database,
            job.id,
            job.token,
            jobs.Outcome(JobState.DONE, None, comparison, "ok", stored, objects, routed),
        )


def sixteen_workers(samples):
    def hand_out(_):
        database = Database(url := server.new_database())
        with database.write() as tx:
            usual = {
                "size": 1,
                "received_at": 0,
                "sender": "",
                "study_instance_uid": "",
                "identity": "",
                "digest": "",
            }
            tx.connection.execute(
                insert(Job),
                [usual | {"file": str(n), "sop_instance_uid": str(n)} for n in range(count)],
            )
            tx.run(text("ANALYZE"))
        context = multiprocessing.get_context("spawn")
        ready = context.Barrier(17)
        workers = [context.Process(target=_take_jobs, args=(url, stored, ready)) for _ in range(16)]
        for worker in workers:
            worker.start()
        ready.wait()
        start = time.perf_counter()
        until(lambda: not queries.count_jobs(database, "queued", most=1), 600)
        seconds = time.perf_counter() - start
        for worker in workers:
            worker.join()
        assert queries.count_jobs(database, "done") == count
        return seconds / count

    count = sized(5000, 50)
    stored = analyse(samples.jpeg(0), load_detector("network", None)).result.stored()
    with started(Postgres()) as server:
        ours, theirs = race(5, hand_out, lambda _: seconds_a_job(samples, 1), warm_up=False)
    row("PostgreSQL hands 16 workers a job", ours, "one real worker", theirs)


PARTS = million, sixteen_workers
