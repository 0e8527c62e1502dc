import json
import sys
from pathlib import Path

import pytest
from tests.rig.programs import run


@pytest.mark.parametrize("target", ["parsers", "receiver"])
def test_half_a_minute_of_fuzzing_finds_no_crash_hang_or_leak(target, tmp_path):
    options = "--seconds", 30, "--folder", tmp_path
    done = run(sys.executable, "-m", "tests.fuzz", target, *options, cwd=Path(__file__).parents[2])
    figures = json.loads(done.stdout)
    assert figures["findings"] == [] and figures["cases"] > 20
    assert (
        0
        < sum(n for what, n in figures["outcomes"].items() if "refused" in what)
        < figures["cases"]
    )
