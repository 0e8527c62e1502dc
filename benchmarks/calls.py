"""The Python call, start-up, and `fundusd detect`."""

import itertools
import os
import subprocess
import sys
from functools import partial

import numpy as np
from benchmarks import peer
from benchmarks.baselines import SIZES
from benchmarks.samples import FORMS, MEGAPIXELS
from benchmarks.timing import fact, race, row, sized

import fundus_detector
from fundus_detector.detector import METHODS, load_detector
from fundusd.analysis.pipeline import READ_WIDTH, analyse
from fundusd.images.photograph import read_photograph

BASELINE = "Pillow and EfficientNet-B3"
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return lambda _: subprocess.run(command, check=True, capture_output=True)


detect = partial(python, "-m", "fundusd", "detect")


def call(samples):
    pictures = [read_photograph(samples.jpeg(n), READ_WIDTH).pixels for n in range(sized(101, 2))]
    for method in METHODS:
        name, title = (
            ("efficientnet", "EfficientNet-B3")
            if method == "network"
            else ("unet", "ResNet-50 U-Net")
        )
        batch = {"x": np.zeros((1, 3, SIZES[name], SIZES[name]), np.float32)}
        ours, theirs = race(
            100 if method == "network" else 10,
            lambda n, method=method: fundus_detector.detect(pictures[n], method),
            lambda _, name=name, batch=batch: peer.session(name).run(None, batch),
        )
        row(f"Python call, `{method}`", ours, title, theirs)


def files(samples):
    detector = load_detector("network", None)
    for size, form in itertools.product(sized(MEGAPIXELS, [0.3]), FORMS):
        (file,) = samples.dicoms(1, size, form)
        theirs = samples.jpeg(0, size) if form == "JPEG" else file
        times = race(
            9 if size < 1 or form != "JPEG 2000" else 2,
            lambda _, file=file: analyse(file, detector),
            lambda _, file=theirs: peer.detect(file),
            warm_up=size < 1,
        )
        row(f"One file, {size} MP, {form}", times[0], BASELINE, times[1])


def start_up(samples):
    ours, theirs = race(9, python("-m", "fundusd", "--help"), python("-c", "import numpy, pydicom"))
    row("`fundusd --help`", ours, "`import numpy, pydicom`", theirs)
    one = samples.jpegs(1)
    ours, theirs = race(5, detect(one), python("-m", "benchmarks.peer", one))
    row("`detect`, 1 file", ours, BASELINE, theirs)


def batches(samples):
    for count in sized((103, 1000), [4]):
        folder = samples.jpegs(count)
        ours, theirs = race(
            3, detect(folder), python("-m", "benchmarks.peer", folder), warm_up=count < 1000
        )
        row(f"`detect`, {count:,} files, each", ours, BASELINE, theirs, count)
    if len(os.sched_getaffinity(0)) > 1:
        two, one = race(5, detect(folder, "--jobs", 2), detect(folder, "--jobs", 1), warm_up=False)
        row("`detect --jobs 2`, each", two, "`--jobs 1`", one, count)
    folder = samples.jpegs(count := sized(103, 4))
    drawn, plain = race(
        2, detect(folder, "--output", samples.folder()), detect(folder), warm_up=False
    )
    row("`detect --output`, each", drawn, "without it", plain, count)


def memory(samples):
    def peak(*arguments):
        command = "-c", _PEAK, sys.executable, "-m", "fundusd", "detect", *arguments
        return f"{int(python(*command)(0).stdout)} MB"

    for method in METHODS:
        fact(
            f"Largest process of `detect --method {method}`",
            peak(samples.jpegs(sized(4, 1)), "--method", method),
        )
    # Nearly all are empty, and so quickly refused: this shows what the batch itself holds.
    for count in sized((1000, 100_000), [30]):
        folder = samples.jpegs(20)
        for number in range(count - 20):
            (folder / f"empty-{number}.jpg").touch()
        fact(f"`detect` on {count:,} files, its own process", _own_peak(folder))


def _own_peak(folder):
    script = "import atexit, sys; from fundusd.cli.main import main; "
    script += (
        "atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr)); main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "detect", folder],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    return f"{int(done.stderr.partition('VmHWM:')[2].split()[0]) / 1024:.1f} MB"


PARTS = call, files, start_up, batches, memory
