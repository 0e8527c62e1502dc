"""`fundusd detect` and each method beside the peers: python -m benchmarks.detect PHOTOGRAPH..."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from fundusd.processes import become_worker


def main(files):
    def command(*call):
        return lambda _: subprocess.run(
            [sys.executable, "-m", *call, *files], check=True, capture_output=True
        )

    from benchmarks.baselines import SIZES, model_file
    from benchmarks.timing import race, report

    for name in SIZES:
        model_file(name)
    with tempfile.TemporaryDirectory() as output:
        rivals = {
            "EfficientNet-B3": command("benchmarks.peer"),
            "fundusd detect": command("fundusd", "detect"),
            "  with --output": command("fundusd", "detect", "--output", output),
        }
        report(
            f"{len(files)} files on {len(os.sched_getaffinity(0))} cores, start-up included",
            race(rivals, 3),
        )

    become_worker()
    import cv2
    import numpy as np
    from benchmarks.peer import session

    from fundus_detector import detect
    from fundusd.photograph import read_photograph
    from fundusd.pipeline import READ_WIDTH

    cv2.setNumThreads(1)
    pictures = [read_photograph(Path(file), READ_WIDTH).pixels for file in files[:31]]

    def peer(name):
        batch = np.zeros((1, 3, SIZES[name], SIZES[name]), np.float32)
        return lambda _: session(name).run(None, {"x": batch})

    def ours(method):
        return lambda number: detect(pictures[number % len(pictures)], method)

    title = "From pixels to landmarks, one thread"
    report(title, race({"EfficientNet-B3": peer("efficientnet"), "network": ours("network")}, 30))
    report(title, race({"ResNet-50 U-Net": peer("unet"), "regression": ours("regression")}, 10))


if __name__ == "__main__":
    main(sys.argv[1:])
