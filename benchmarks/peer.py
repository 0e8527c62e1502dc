"""The fastest packaged peer's work as a command: Pillow, then EfficientNet-B3, on every core."""

import multiprocessing
import os
import sys
from functools import cache
from pathlib import Path

# As in fundus_detector.offline, which the peer must not pay for importing.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from benchmarks.baselines import SIZES, model_file
from PIL import Image


@cache
def session(name):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model_file(name), options)


def detect(path):
    """The peer reads no DICOM, so for that it is given pydicom."""
    if str(path).endswith(".dcm"):
        from pydicom import dcmread

        picture = Image.fromarray(dcmread(path).pixel_array)
    else:
        picture = Image.open(path)
    picture = picture.resize((SIZES["efficientnet"],) * 2, Image.Resampling.BILINEAR)
    batch = np.asarray(picture, np.float32).transpose(2, 0, 1)[None] / 255
    return session("efficientnet").run(None, {"x": batch})[0].tolist()


def every_core(start="spawn"):
    model_file("efficientnet")  # Or each process would build it.
    return multiprocessing.get_context(start).Pool(len(os.sched_getaffinity(0)))


if __name__ == "__main__":
    with every_core("fork") as pool:
        for answer in pool.imap(detect, sorted(Path(sys.argv[1]).iterdir())):
            print(answer)
