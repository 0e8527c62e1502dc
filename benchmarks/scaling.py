"""Time and memory for each pixel, from file to objects, at 10 and at 100 megapixels."""

import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
from tests.rig import camera

_MEASURE = """
import pathlib, sys, time
from fundusd.processes.child import use_one_thread
use_one_thread()
from fundusd.batch.detect import Task, run_task
small, file = sys.argv[1:]
def peak():
    return int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
run_task(Task(small, small, "network", None, None, False))
before, start = peak(), time.process_time()
assert run_task(Task(file, file, "network", None, None, False))["status"] == "ok"
print(time.process_time() - start, peak() - before, peak())
"""

with tempfile.TemporaryDirectory() as folder:
    small = camera.save(camera.photograph(), Path(folder, "small"))
    for name, wrap in (("JPEG", camera.photograph), ("uncompressed", camera.native)):
        for side in (3163, 10000):
            file = camera.save(
                wrap(cv2.resize(camera.retina(), (side, side))), Path(folder, "file")
            )
            figures = subprocess.check_output([sys.executable, "-c", _MEASURE, small, file])
            seconds, grown, peak = map(float, figures.split())
            print(
                f"{name:13}{side**2 / 1e6:4.0f} MP: {seconds / side**2 * 1e9:5.1f} ns and "
                f"{grown / side**2:.1f} bytes a pixel; peak {peak / 2**20:.0f} MB"
            )
