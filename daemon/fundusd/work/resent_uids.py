"""What it means when a SOP Instance UID comes again with other bytes."""

import cv2
import numpy as np

from fundus_db.jobs import Claim, Lineage
from fundus_db.tables import Job
from fundus_detector.arrays import Pixels

_CELLS = 32


def fingerprint(pixels: Pixels, width: int, height: int) -> bytes:
    """The size and a grey thumbnail: enough to know a picture again after lossy re-encoding."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    thumbnail = cv2.resize(grey, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
    return width.to_bytes(4) + height.to_bytes(4) + thumbnail.tobytes()


def same_picture(one: bytes, other: bytes) -> bool:
    first, second = (np.frombuffer(mark[8:], np.uint8).astype(float) for mark in (one, other))
    # Two dark pictures differ by few levels, so the allowance shrinks with the contrast.
    allowance = np.clip(0.1 * first.std(), 1, 4)
    return one[:8] == other[:8] and bool(np.abs(first - second).max() <= allowance)


def trace(job: Claim, picture: bytes, last: Job | None) -> Lineage:
    """Compare a job with the `last` other one that had its UID. A replay keeps what was found."""
    if job.fingerprint:
        return Lineage(job.fingerprint, job.revision, job.copy_of, job.reuses_uid)
    if last is None or last.fingerprint is None:
        return Lineage(picture)
    first, same = last.copy_of or last.id, same_picture(picture, last.fingerprint)
    if same and job.identity == last.identity:
        return Lineage(picture, last.revision, copy_of=first, reuses_uid=last.reuses_uid)
    # A failed job that is retried late must not pass for a correction of its own successor.
    if same and last.id < job.id:
        return Lineage(picture, last.revision + 1, reuses_uid=last.reuses_uid, corrects=first)
    return Lineage(picture, last.revision + 1, reuses_uid=True)
