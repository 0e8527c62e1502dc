"""Fuzzing what reads files, settings, tables and peers' answers."""

import faulthandler
import gc
import itertools
import os
import re
import resource
import sys
import time
from collections import Counter
from pathlib import Path
from random import Random

from pydicom import uid
from tests.fuzz import seeds
from tests.fuzz.mutation import mutated
from tests.rig import wire

from fundus_detector.labels import LabelsError, read_labels
from fundusd.config import load_settings
from fundusd.deliver import stow
from fundusd.deliver.cstore import Form
from fundusd.errors import NotAPhotographError, UnreadableError, UsageError
from fundusd.header import header_side, patient_of, read_dicom
from fundusd.images.formats import holds_picture
from fundusd.images.photograph import read_photograph
from fundusd.net import negotiation
from fundusd.objects.encoding import item

HANG_SECONDS = 60
"""Of the processor, as a photograph is allowed."""
GROWTH_MEGABYTES = 200


def photograph(file):
    holds_picture(str(file))
    for min_width in (20, None):
        pixels = read_photograph(file, min_width).pixels
        assert pixels.dtype == "uint8" and pixels.shape[2] == 3 and pixels.size


def header(file):
    dataset = read_dicom(file, pixels=False)
    assert header_side(dataset) in ("L", "R", None) and len(patient_of(dataset)) == 2


def request(file):
    tidied = negotiation.tidy(file.read_bytes())
    assert negotiation.tidy(tidied) == tidied


def reply(file):
    stow._answer(200, stow._parse(file.read_bytes()), "2.25.1", Form(uid.UID("2.25.2")))


def targets():
    """Each with the files that it starts from, and the errors by which it may refuse one."""
    files, refusals = seeds.dicom_files(), (UnreadableError, NotAPhotographError)
    listed = [item(ReferencedSOPInstanceUID="2.25.1", FailureReason=272, WarningReason=45070)]
    replies = [
        item(**{key: listed}).to_json() for key in ("FailedSOPSequence", "ReferencedSOPSequence")
    ]
    settings = (Path(__file__).parents[2] / "deploy/fundusd.toml").read_text()
    example = re.sub(r"(?m)^#.*\n", "", re.sub(r"(?m)^# (\w+ = |\[\[\w+\]\]$)", r"\1", settings))
    return [
        (photograph, files, refusals),
        (photograph, files, refusals),
        (photograph, seeds.picture_files(), refusals),
        (header, files, refusals),
        (request, [wire.request(user=wire.item(0x54, b"\0\0031.2\0\1"))], ValueError),
        (reply, [one.encode() for one in replies], ()),
        (
            read_labels,
            [b"image;disc_x;disc_y;fovea_x;fovea_y;side\r\ncase;1,5;2;3;4;L\r\n"],
            LabelsError,
        ),
        (load_settings, [example.encode()], UsageError),
    ]


def megabytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() >> 20


def fuzz(folder, seed, seconds):
    """A case that kills the process stays in the folder as `case`, and other findings too."""
    faulthandler.enable()
    choices, file, tally, findings = targets(), folder / "case", Counter(), []
    for target, files, _ in choices:
        for content in files:
            file.write_bytes(content)
            target(file)
    memory, descriptors = megabytes(), len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    deadline, slowest = time.monotonic() + seconds, 0
    for number in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
        random = Random(f"{seed} {number}")
        target, files, refusals = random.choice(choices)
        file.write_bytes(mutated(random, random.choice(files)))
        began, outcome, finding = time.process_time(), "read", None
        faulthandler.dump_traceback_later(10 * HANG_SECONDS, exit=True, file=sys.__stderr__)
        try:
            target(file)
        except refusals as error:
            outcome, finding = "refused", seeds.SECRET in str(error) and "a patient in its message"
        except Exception as error:
            outcome, finding = "crashed", repr(error)
        slowest = max(slowest, spent := time.process_time() - began)
        if finding or spent > HANG_SECONDS:
            findings.append(f"case {number}, {target.__name__}: {finding or 'it took too long'}")
            file.rename(folder / f"case {number}")
        tally[f"{target.__name__} {outcome}"] += 1
    faulthandler.cancel_dump_traceback_later()
    if (growth := megabytes() - memory) > GROWTH_MEGABYTES:
        findings.append(f"it grew by {growth} MB")
    if len(os.listdir("/proc/self/fd")) > descriptors:  # noqa: PTH208
        findings.append("it left files open")
    return {
        "cases": tally.total(),
        "outcomes": dict(sorted(tally.items())),
        "slowest_cpu_seconds": round(slowest, 1),
        "growth_mb": growth,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
        "findings": findings,
    }
