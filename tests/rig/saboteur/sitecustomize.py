"""Python loads this into a daemon under test, to stand in for faults that no real file causes.

A JPEG that holds one of the marks below crashes, hangs or pauses its decoder.
"""

import ctypes
import os
import resource
import select
import signal
import sys
import time

import simplejpeg

_decode = simplejpeg.decode_jpeg


def _decode_or_fail(data, *arguments, **options):
    if b"CRASH THE DECODER" in data[:64]:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.kill(os.getpid(), signal.SIGSEGV)
    if b"PAUSE THE DECODER" in data[:64]:
        os.kill(os.getpid(), signal.SIGSTOP)
    while b"HANG THE DECODER" in data[:64]:
        ctypes.PyDLL(None).sleep(1000)  # Holds the interpreter's lock, as a decoder may.
    return _decode(data, *arguments, **options)


if os.environ.get("POISON") != "off":
    simplejpeg.decode_jpeg = _decode_or_fail
if os.environ.get("SABOTAGE") == "no sync":
    os.fsync = lambda _: None
if os.environ.get("SABOTAGE") == "no recovery":
    from fundus_db import jobs

    jobs._LAPSED = jobs._LAPSED.limit(0)
if os.environ.get("SABOTAGE") == "slow start":
    from fundusd.work import supervisor

    supervisor._SILENT_SECONDS = 4
    time.sleep(5 * ("--multiprocessing-fork" in sys.orig_argv))
if os.environ.get("SABOTAGE") == "impatient with the receiver":
    from fundusd.receive import supervisor

    supervisor._SILENT_SECONDS = 4
if "FAKETIME_TIMESTAMP_FILE" in os.environ:
    # libfaketime 0.9.10 breaks the system call that time.sleep makes.
    time.sleep = lambda seconds: select.select([], [], [], seconds)
