"""Names for the arrays that pass between modules.

Everywhere, x runs right and y down, and pixel centres lie at whole numbers.
"""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

Pixels = NDArray[Any]
"""A photograph: (rows, columns, 3), uint8, in the order red, green, blue."""

Point = tuple[float, float]
