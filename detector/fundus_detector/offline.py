"""ONNX Runtime, without the reports on its use that it would send to its makers."""

import os

# It reads this once, on its first import. The call covers a program that has imported it already.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()

__all__ = ["onnxruntime"]
