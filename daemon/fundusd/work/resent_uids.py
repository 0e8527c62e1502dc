"""What it means when a SOP Instance UID comes again with other bytes."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from fundus_db.duplicates import Comparison, filed_alike
from fundus_db.jobs import Claim
from fundus_db.tables import ORIGINAL, Job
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


def is_blank(picture: bytes) -> bool:
    """Whether the middle of a fingerprint is flat, as when the flash failed or was too bright."""
    middle = slice(_CELLS // 4, -_CELLS // 4)
    cells = np.frombuffer(picture[8:], np.uint8).reshape(_CELLS, _CELLS)[middle, middle]
    return int(np.ptp(cells)) <= 2


def compare(
    job: Claim, picture: bytes, pixel_digest: str | None, others: Sequence[Job]
) -> Comparison:
    """Compare a job with the others that have its UID, the newest first.

    `picture` is its fingerprint, or empty if it is not decoded. A replay keeps what was found.
    """
    new = Comparison(picture, pixel_digest=pixel_digest, reuses_uid=job.reuses_uid)
    if job.fingerprint is not None:
        kept = job.fingerprint or picture
        return replace(new, fingerprint=kept, revision=job.revision, copy_of=job.copy_of)
    last = next((other for other in others if other.fingerprint is not None), None)
    # A file that could not be read may be what the PACS shows under this UID.
    unread = (o for o in others if (last.id if last else 0) < o.id < job.id and not o.pruned)
    doubt = job.reuses_uid or any(
        not filed_alike(other, job) and other.pixel_digest != (pixel_digest or "")
        for other in unread
    )
    if last is None:
        return replace(new, reuses_uid=doubt)
    first, same = last.copy_of or last.id, _shows_the_same(job, new, last)
    if same and filed_alike(job, last):
        return replace(new, revision=last.revision, copy_of=first, reuses_uid=last.reuses_uid)
    new = replace(new, revision=last.revision + 1)
    # One that is retried or adopted late must not pass for a correction of its own successor.
    if same and last.id < job.id and not job.reuses_uid:
        return replace(new, reuses_uid=last.reuses_uid or doubt, corrects=first)
    return replace(new, reuses_uid=True)


def _shows_the_same(job: Claim, new: Comparison, last: Job) -> bool:
    if new.pixel_digest and new.pixel_digest == last.pixel_digest:
        return True
    if new.fingerprint and last.fingerprint:
        return same_picture(new.fingerprint, last.fingerprint)
    # What is never decoded cannot be compared, and a PACS that sends it back may have converted it.
    came_back = job.sender != last.sender and filed_alike(job, last)
    return came_back and not (new.fingerprint or last.fingerprint)


def earlier_copies(comparison: Comparison, others: Sequence[Job]) -> list[Job]:
    """The job that this one is a copy of, and that job's other copies."""
    return [o for o in others if comparison.copy_of and comparison.copy_of in (o.id, o.copy_of)]


def served_by(copies: Sequence[Job]) -> set[str]:
    """The destinations that got, or are to get, the results of these jobs."""
    return {d.destination for job in copies for d in job.deliveries if d.kind != ORIGINAL}


def adds_nothing(copies: Sequence[Job], recipients: Sequence[str]) -> bool:
    """Whether a copy need not be analysed, given the `recipients` that still lack its results."""
    if any(job.corrected_by for job in copies):
        return True
    # If it was pruned and nothing of it ever left, it is news.
    return not recipients and any(j.verdict and (j.deliveries or not j.pruned) for j in copies)
