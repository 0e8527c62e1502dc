"""Everything that users call, beside its peers, as one table."""

import argparse
import sys
import tempfile
from pathlib import Path

from fundusd.processes.child import use_one_thread

if __name__ == "__main__":
    use_one_thread()
    from benchmarks import calls, serving, stored, timing
    from benchmarks.samples import Samples

    from fundusd.privacy import silence_libraries

    parts = {part.__name__: part for module in (calls, serving, stored) for part in module.PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of fundus photographs")
    parser.add_argument("--pattern", default="*.*", help="which of its files")
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--rounds", type=int, default=1000, help="at most, for each figure")
    parser.add_argument("--trial", action="store_true", help="only show that each part runs")
    asked = parser.parse_args()
    if not (photographs := sorted(asked.folder.glob(asked.pattern))):
        sys.exit(f"{asked.folder} holds no photographs.")
    silence_libraries()
    timing.most_rounds, timing.trial = 1 if asked.trial else asked.rounds, asked.trial
    print(timing.HEADING)
    for name in asked.only or parts:
        # /tmp may be held in memory, where syncing costs nothing.
        with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
            parts[name](Samples(photographs, Path(scratch)))
