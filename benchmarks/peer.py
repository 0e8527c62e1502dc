"""The fastest packaged peer's work as a command: Pillow, then EfficientNet-B3, on every core."""

import multiprocessing
import os
import sys
from functools import cache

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
    picture = Image.open(path).resize((SIZES["efficientnet"],) * 2, Image.Resampling.BILINEAR)
    batch = np.asarray(picture, np.float32).transpose(2, 0, 1)[None] / 255
    return session("efficientnet").run(None, {"x": batch})[0].tolist()


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        for answer in pool.imap(detect, sys.argv[1:]):
            print(answer)
