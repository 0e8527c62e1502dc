"""Keeping the names of files that are done with out of Python's table of interned strings."""

import pathlib
import sys
from types import SimpleNamespace


def stop_interning_names() -> None:
    """pathlib interns each name. That swells the table, and early 3.12 never frees one."""
    vars(pathlib)["sys"] = SimpleNamespace(**vars(sys) | {"intern": str})
