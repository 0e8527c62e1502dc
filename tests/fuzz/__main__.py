"""Fuzz the parsers or the receiver, and print the figures. A seed always gives the same cases."""

import argparse
import importlib
import json
import os
import sys
import tempfile
from pathlib import Path

from fundusd.privacy import silence_libraries

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("target", choices=["parsers", "receiver"])
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--seconds", type=float, default=1800)
parser.add_argument("--folder", type=Path, help="for the cases that fail, and the daemon's log")
arguments = parser.parse_args()

silence_libraries()
folder = arguments.folder or Path(tempfile.mkdtemp(prefix="fundusd-fuzz-"))
print(f"Its files are in {folder}", file=sys.stderr)
target = importlib.import_module(f"tests.fuzz.{arguments.target}")
figures = target.fuzz(folder, arguments.seed, arguments.seconds)
print(json.dumps({"cpu_seconds": round(sum(os.times()[:4])), **figures}, indent=2))
sys.exit(bool(figures["findings"]))
