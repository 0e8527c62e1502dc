"""What it means when a SOP Instance UID comes again with other bytes."""

import cv2
import numpy as np

from fundus_db.jobs import Claim, Lineage
from fundus_db.tables import Job
from fundus_detector.arrays import Pixels

_CELLS = 32


def fingerprint(pixels: Pixels, width: int, height: int) -> bytes:
    """Return the size and a grey thumbnail, which identify a picture even after re-encoding."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    thumbnail = cv2.resize(grey, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
    return width.to_bytes(4) + height.to_bytes(4) + thumbnail.tobytes()


def same_picture(one: bytes, other: bytes) -> bool:
    """Whether two fingerprints are of one picture."""
    first, second = (np.frombuffer(mark[8:], np.uint8).astype(float) for mark in (one, other))
    # Two dark pictures differ by few levels, so the allowance shrinks with the contrast.
    allowance = np.clip(0.1 * first.std(), 1, 4)
    return one[:8] == other[:8] and bool(np.abs(first - second).max() <= allowance)


def compare_with_last(job: Claim, picture: bytes, last: Job | None) -> Lineage:
    """Tell whether a job is a copy or a correction of the `last` with its UID, or reuses that UID.

    `picture` is the job's fingerprint. A replay keeps what was found the first time.
    """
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
