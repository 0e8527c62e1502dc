"""A claim and filtered lists, with ten thousand jobs stored and with a million."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.timing import race, report

from fundus_db import deliveries, jobs, queries
from fundus_db.database import Database
from fundus_db.queries import Selection

# One in 20 is queued, one in 100 failed, and one in 100 held. There are 20 senders.
_FILL = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
INSERT INTO jobs (id, file, digest, size, received_at, sender, sop_instance_uid, study_instance_uid,
    patient_id, patient_name, identity, state, unrouted, pruned, priority, crashes, replay, send,
    revision, reuses_uid)
SELECT i, 'photographs/' || i, i, 1, 1e9 + i * 1e8 / {count}, 'CAMERA' || (i / 7 % 20), '1.' || i,
    '2.' || (i / 4), i, 'A^B', i,
    CASE WHEN i > {count} * 0.95 THEN 'queued' WHEN i % 100 = 1 THEN 'failed' ELSE 'done' END,
    0, 0, 0, 0, 0, 1, 0, 0 FROM n;
INSERT INTO deliveries (job_id, received_at, destination, kind, file, sop_instance_uid, state,
    priority, due_at, attempts, offered, withdraw)
SELECT id, received_at, 'pacs', column1, file, id,
    CASE WHEN id % 100 = 2 THEN 'held' WHEN id % 10 = 3 THEN 'pending' ELSE 'sent' END,
    0, id, 1, 1, 0
FROM jobs, (VALUES ('report'), ('mask'), ('overlay')) WHERE state = 'done';
"""
_SELECTIONS = {
    "everything": Selection(),
    "a study": Selection(studies=("2.77",)),
    "a study that was sent": Selection(studies=("2.77",), states=("sent",)),
    "a study that is done": Selection(studies=("2.77",), states=("done",)),
    "a sender": Selection(senders=("CAMERA3",)),
    "two senders": Selection(senders=("CAMERA3", "NOBODY")),
    "failed or held": Selection(states=("failed", "held")),
    "sent": Selection(states=("sent",)),
    "refused, of which there are none": Selection(states=("refused",)),
    "done, of a sender, long ago": Selection(senders=("CAMERA3",), states=("done",), before=1.03e9),
    "since a day": Selection(since=1.01e9),
}


def filled(path, count):
    Database(path).close()
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("PRAGMA cache_size=-1000000;" + _FILL.format(count=count))
    return Database(path)


with tempfile.TemporaryDirectory() as folder:
    databases = {
        f"{count:,} jobs": filled(Path(folder, str(count)), count) for count in (10**4, 10**6)
    }
    work = {
        "claim a job": jobs.claim,
        "claim deliveries": lambda database: deliveries.claim(database, "pacs", 30),
        **{
            f"list {name}": lambda d, s=one: list(queries.find(d, s, 50))
            for name, one in _SELECTIONS.items()
        },
    }
    for title, call in work.items():
        report(
            title, race({name: lambda _, d=d, c=call: c(d) for name, d in databases.items()}, 21)
        )
