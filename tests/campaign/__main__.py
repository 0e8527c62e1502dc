"""Run the fault campaign, and print its figures."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from tests.campaign.site import run_campaign

from fundusd.privacy import silence_libraries

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--photographs", type=int, default=1000)
parser.add_argument("--kills", type=int, default=20)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

silence_libraries()
folder = Path(tempfile.mkdtemp(prefix="fundusd-campaign-"))
print(f"The daemon's log is {folder / 'log'}", file=sys.stderr)
figures = run_campaign(folder, **vars(arguments))
print(json.dumps(figures, indent=2))
sys.exit(bool(figures["breaches"]))
