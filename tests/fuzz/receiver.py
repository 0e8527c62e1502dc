"""Fuzzing a daemon of its own, over loopback, with damaged requests, commands and headers."""

import itertools
import socket
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import IPv4Address
from operator import le
from pathlib import Path
from random import Random

from pydicom import uid
from pynetdicom.dsutils import encode
from tests.fuzz import seeds
from tests.fuzz.mutation import mutated
from tests.rig import camera, wire
from tests.rig.daemon import Daemon
from tests.rig.peer import COMMITMENT, VERIFICATION
from tests.rig.programs import until

from fundus_db import queries

PHOTOGRAPH = uid.OphthalmicPhotography8BitImageStorage
CALLERS, HANG_SECONDS, GROWTH_MEGABYTES = 3, 60, 100
_FAULTS = "crashed", "thread crashed", "receiving failed", "receiver lost", "worker lost"


def data_sets():
    """By syntax. Only the JPEG is large enough to be given landmarks, and so objects."""
    plain = camera.native(seeds.small()[:8, :8], **seeds.HEADER)
    return {
        uid.JPEGBaseline8Bit: encode(camera.photograph(**seeds.HEADER), False, True),
        uid.ImplicitVRLittleEndian: encode(plain, True, True),
        uid.ExplicitVRLittleEndian: encode(plain, False, True),
        uid.DeflatedExplicitVRLittleEndian: encode(plain, False, True),
    }


def conversation(random, contents):
    """What a camera says, with one part damaged. An answer is due after each message."""
    part = random.choice(("request", "request", "command", "header", "header", "framing", "order"))
    (syntax,) = random.choices([*contents], (1, 3, 3, 1))
    contexts = (
        (PHOTOGRAPH, syntax, wire.IMPLICIT),
        (VERIFICATION, wire.IMPLICIT),
        (COMMITMENT, syntax),
    )
    role = wire.item(0x54, len(COMMITMENT).to_bytes(2) + COMMITMENT.encode() + b"\0\1")
    request, command = wire.request(contexts, user=role), wire.command(1, PHOTOGRAPH, "2.25.1")
    content = contents[syntax].replace(b"1000000001", b"%d" % random.randrange(10**9, 10**10))
    if part == "request":
        request = mutated(random, request)
        if random.random() < 0.8:
            request = wire.pdu(1, request[6:])
    elif part == "command":
        field = random.choice((1, 1, 0x10, 0x20, 0x21, 0x30, 0x100, 0x130, 0xFFF, 0x8001))
        command = mutated(random, wire.command(field, random.choice(contexts)[0], "2.25.1"))
    elif part == "header":
        content = mutated(random, content, content.index(b"\xe0\x7f\x10\0") + 20)
    if syntax.is_deflated:
        content = zlib.compress(content, wbits=-15)
    store = [wire.fragment(command, command=True), wire.fragment(content)]
    messages = [request, b"".join(store), wire.RELEASE]
    if part == "framing":
        messages[1] = mutated(random, messages[1], len(store[0]) + 12)
    elif part == "order":
        pdus = *store, request, wire.ECHO, wire.RELEASE, *(wire.pdu(k, bytes(4)) for k in (3, 6, 7))
        messages[1] = b"".join(random.choices(pdus, k=random.randint(1, 6)))
    return part, messages


def converse(port, source, messages):
    """Say it all and hang up. Returns "refused", "answered", "unanswered" or "hung"."""
    answers = []
    with wire.line(port, source, HANG_SECONDS) as line:
        line.settimeout(0.5)
        with suppress(TimeoutError, ConnectionError):
            for message in messages:
                answers.append(wire.ask(line, message))
        with suppress(OSError):
            line.shutdown(socket.SHUT_WR)
        line.settimeout(HANG_SECONDS)
        try:
            while line.recv(2**16):
                pass
        except TimeoutError:
            return "hung"
        except ConnectionError:
            pass
    for answer in filter(None, answers):
        with suppress(ValueError):
            if answer[0] in (wire.REJECTED, wire.ABORT) or wire.status(answer):
                return "refused"
    return "answered" if len(answers) == len(messages) and all(answers) else "unanswered"


def holdings(pid):
    """A process's threads, sockets and megabytes."""
    sockets = 0
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            sockets += link.readlink().name.startswith("socket:")
    status = dict(
        line.split()[:2]
        for line in Path(f"/proc/{pid}/status").read_text().splitlines()
        if len(line.split()) > 1
    )
    return int(status["Threads:"]), sockets, int(status["VmRSS:"]) >> 10


def fuzz(folder, seed, seconds):
    """Each case calls from a loopback address of its own, which marks its lines in the log."""
    daemon = Daemon(folder).start(wait=False)
    try:
        until(lambda: '"ready"' in daemon.log, 600, 1)
        return _fuzz(daemon, seed, seconds)
    finally:
        daemon.stop()


def _fuzz(daemon, seed, seconds):
    contents, numbers, receiver = data_sets(), itertools.count(), daemon.receiver()
    before, deadline, cases = holdings(receiver), time.monotonic() + seconds, {}

    def call(_):
        while time.monotonic() < deadline:
            part, messages = conversation(Random(f"{seed} {(number := next(numbers))}"), contents)
            source = str(IPv4Address("127.1.0.0") + number)
            # The worker reads these headers too, so it must keep up.
            until(lambda: queries.count_jobs(daemon.database, "queued") < 30, 600, 0.2)
            cases[source] = number, part, converse(daemon.port, source, messages)

    with ThreadPoolExecutor(CALLERS) as callers:
        [*callers.map(call, range(CALLERS))]
    findings = []
    try:
        until(lambda: all(map(le, holdings(receiver)[:2], before)) and not daemon.arriving())
    except AssertionError:
        findings.append(f"threads, sockets or files are left: {before}, then {holdings(receiver)}")
    if (growth := holdings(receiver)[2] - before[2]) > GROWTH_MEGABYTES:
        findings.append(f"the receiver grew by {growth} MB")
    sound = daemon.send(camera.photograph())
    *jobs, last = daemon.settled(max(seconds, 300))
    if (sound, last.verdict) != ([0], "ok"):
        findings.append("a sound photograph got no landmarks afterwards")
    events = daemon.events()
    logged = {event.get("address") for event in events if event.get("reason")}
    findings += [str(event) for event in events if event["event"] in _FAULTS]
    findings += [f"job {job.id}: {job.reason}" for job in jobs if "a fault" in (job.reason or "")]
    findings += [word for word in (seeds.SECRET, "Traceback") if word in daemon.log]
    for source, (number, part, outcome) in cases.items():
        if outcome == "hung" or (outcome == "refused" and source not in logged):
            findings.append(f"case {number}, {part}: {outcome}, or without a line in the log")
    return {
        "cases": len(cases),
        "outcomes": dict(sorted(Counter(" ".join(case[1:]) for case in cases.values()).items())),
        "jobs": Counter(job.state for job in jobs),
        "growth_mb": growth,
        "findings": findings,
    }
