"""Holding a finished campaign to the promises of docs/reliability.md."""

import hashlib
import io
import json
from collections import Counter, defaultdict

from pydicom import dcmread
from sqlalchemy import select
from sqlalchemy.orm import selectinload
from tests.campaign.stories import SECRETS
from tests.rig.pacs import kind_of, source_of

from fundus_db.tables import Job
from fundusd.config import DEFAULT_KINDS


def data_set_digest(content):
    """Of all that follows the file meta information, which the receiver writes itself."""
    return hashlib.sha256(content[144 + int.from_bytes(content[140:144], "little") :]).digest()


def breaches(daemon, pacs, acknowledged):
    """`acknowledged` holds the shots, in order, of each photograph."""
    with daemon.database.read() as tx:
        jobs = tx.rows.scalars(
            select(Job).order_by(Job.id).options(selectinload(Job.deliveries))
        ).all()
    filed, reports, by_uid = {}, defaultdict(set), defaultdict(list)
    for content in pacs.received:
        dataset = dcmread(io.BytesIO(content))
        filed[dataset.SOPInstanceUID] = dataset.PatientID
        if kind_of(dataset) == "report":
            reports[source_of(dataset), dataset.PatientID, str(dataset.PatientName)].add(
                dataset.SOPInstanceUID
            )
    for job in jobs:
        by_uid[job.sop_instance_uid].append(job)

    sent = defaultdict(list)
    for shots in acknowledged.values():
        for shot in shots:
            sent[shot.uid].append(shot)
        asked = [
            job.id for uid in {s.uid for s in shots} for job in by_uid[uid] if job.same_pixels_as
        ]
        if len(asked) != sum(shot.moved for shot in shots):
            yield f"{shots[0].uid}: a person is asked about the pixels of jobs {asked}"

    for uid, shots in sent.items():
        # A retry that comes after pruning is a job of its own, and must be seen as a copy.
        firsts = {}
        for job in by_uid.pop(uid, []):
            if firsts.setdefault(job.digest, job) is not job and not job.copy_of:
                yield f"job {job.id} is doubled"
        shots = list(dict.fromkeys(shots))
        if len(firsts) != len(shots):
            yield f"{uid}: {len(shots)} files were acknowledged, and {len(firsts)} have a job"
        for shot, job in zip(shots, firsts.values(), strict=False):
            yield from (f"job {job.id}: {what}" for what in _of_job(daemon, job, shot, filed))
    yield from (f"{uid} has a job but was never acknowledged" for uid in by_uid)
    yield from (
        f"{key[0]} has {len(uids)} reports" for key, uids in reports.items() if len(uids) > 1
    )
    known = {d.sop_instance_uid for job in jobs for d in job.deliveries}
    yield from (f"the PACS has {uid}, which no delivery names" for uid in set(filed) - known)
    yield from (f"stray file {name}" for name in daemon.stray_files())
    log = daemon.log
    yield from (f"the log holds {secret}" for secret in SECRETS if secret in log)
    yield from (
        f"a fault was logged: {line}"
        for line in log.splitlines()
        if '"where"' in line or not line.startswith("{")
    )


def _of_job(daemon, job, shot, filed):
    # While the destination has another name, a copy is news to it.
    is_copy = shot.fate == "skipped" and job.copy_of and job.state == "done"
    if job.state != shot.fate.replace("held", "done") and not is_copy:
        yield f"is {job.state} ({job.reason}), and should be {shot.fate}"
    if job.damage:
        yield "is still listed as damaged"
    deliveries = [d for d in job.deliveries if not (d.reason or "").startswith("rerouted")]
    withdrawn = {d.sop_instance_uid for d in job.deliveries if d.withdraw}
    if daemon.spool.has(job.file):
        if data_set_digest((daemon.spool.root / job.file).read_bytes()) != data_set_digest(
            shot.content
        ):
            yield "its file is not what was sent"
    elif not (
        job.deliveries
        and all(d.state == "sent" for d in job.deliveries)
        and job.sender == "CAMERA0"
    ):
        yield "its file is gone, and was not rightly pruned"
    if job.state == "done" and sorted(d.kind for d in deliveries) != sorted(DEFAULT_KINDS):
        yield "it does not have one delivery of each object"
    for delivery in deliveries:
        at_pacs = filed.get(delivery.sop_instance_uid)
        if shot.fate == "held" and (delivery.state != "held" or at_pacs is not None):
            yield f"its {delivery.kind} should have been held"
        if shot.fate == "done" and delivery.state == "held":
            yield f"its {delivery.kind} is held: {delivery.reason}"
        if delivery.state == "sent" and at_pacs != shot.patient:
            yield f"its {delivery.kind} is not at the PACS under its patient"
        if delivery.state != "sent" and (delivery.state == "pending" or not delivery.reason):
            yield f"its {delivery.kind} is {delivery.state} without a reason"
        if job.corrected_by and at_pacs is not None and delivery.sop_instance_uid not in withdrawn:
            yield f"its {delivery.kind} is under the wrong patient, and not listed for withdrawal"


def events(daemon):
    """How often each thing was logged, which shows that the faults struck."""
    return dict(
        Counter(
            json.loads(line)["event"] for line in daemon.log.splitlines() if line.startswith("{")
        )
    )
