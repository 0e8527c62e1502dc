"""The ETDRS grid and the screening circles round the fovea."""

from collections.abc import Iterator, Mapping

import numpy as np

from fundus_detector import anatomy
from fundus_detector.arrays import Array
from fundus_detector.landmarks import Landmarks

SUBFIELDS = (
    "centre",
    *(
        f"{ring}_{quadrant}"
        for ring in ("inner", "outer")
        for quadrant in ("superior", "nasal", "inferior", "temporal")
    ),
)
"""In the order of their numbers, from 1."""
CIRCLES = {"within_1dd": 1, "within_2dd": 2}
"""Their radii, in disc diameters."""
RADII_MM = 0.5, 1.5, 3.0


class Zones(Mapping[str, Array]):
    """Each zone's (height, width) bool mask, by name. A mask is made when it is asked for.

    Quadrants are left out if it is not known which way is up, and circles if the disc's outline
    was not seen. With `level`, the grid follows the line from the fovea to the disc.
    """

    def __init__(self, landmarks: Landmarks, width: int, height: int, level: bool = False) -> None:
        self._found, self._aspect = landmarks.on_pixels(1), landmarks.pixel_aspect
        self._shape, self._level = (height, width), level
        self.pixels_per_mm = anatomy.pixels_per_mm(self._found)
        self._fovea, self._disc = anatomy.seen_fovea(self._found), anatomy.known_disc(self._found)
        self._names = [
            *(SUBFIELDS if landmarks.down else SUBFIELDS[:1]),
            *(() if self._disc.outline_estimated else CIRCLES),
        ]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __repr__(self) -> str:
        return f"<Zones {', '.join(self)}>"

    def __getitem__(self, name: str) -> Array:
        if name not in (*SUBFIELDS, *CIRCLES):
            raise KeyError(f'There is no zone "{name}". Choose from: {", ".join(self)}.')
        rows, columns = self._surroundings()
        mask = np.zeros(self._shape, bool)
        mask[rows, columns] = self._holds(name, columns, rows)
        return mask

    def at(self, x: float, y: float) -> list[str]:
        """Name the zones that a point of the source lies in."""
        return [name for name in self if self._holds(name, np.array(x), np.array(y))]

    def subfields(self) -> Array:
        """(height, width), uint8: each pixel's subfield from 1 to 9, or 0 outside the grid."""
        rows, columns = self._surroundings()
        numbers = np.zeros(self._shape, np.uint8)
        numbers[rows, columns] = self._subfield(*self._offsets(columns, rows))
        return numbers

    def circles(self) -> Array:
        """(height, width), uint8: 1 within a disc diameter, 2 within two, and 0 beyond."""
        return np.asarray(self["within_2dd"] * np.uint8(2) - self["within_1dd"])

    def _surroundings(self) -> tuple[Array, ...]:
        """The rows and columns that any zone can reach, as an open grid."""
        reach = max(RADII_MM[-1] * self.pixels_per_mm, 2 * self._disc.diameter)
        x, y = self._offsets(np.arange(self._shape[1]), np.arange(self._shape[0]))
        return np.ix_(abs(y) <= reach, abs(x) <= reach)

    def _offsets(self, x: Array, y: Array) -> tuple[Array, Array]:
        """From the fovea, in square pixels."""
        return x - self._fovea.x, (y + 0.5) * self._aspect - 0.5 - self._fovea.y

    def _holds(self, name: str, x: Array, y: Array) -> Array:
        x, y = self._offsets(x, y)
        if name == "centre":
            radius = RADII_MM[0] * self.pixels_per_mm
        elif name in SUBFIELDS:
            return np.asarray(self._subfield(x, y) == SUBFIELDS.index(name) + 1)
        elif self._disc.outline_estimated:
            raise anatomy.LandmarkError("the disc's outline was not seen, so its size is unknown")
        else:
            radius = CIRCLES[name] * self._disc.diameter
        return np.asarray(np.hypot(x, y) <= radius)

    def _subfield(self, x: Array, y: Array) -> Array:
        down = anatomy.known_down(self._found)
        nasal = anatomy.towards((down[1], -down[0]), anatomy.nasal_step(self._found))
        if self._level:
            nasal, down = anatomy.levelled(self._found, nasal)
        across, below = x * nasal[0] + y * nasal[1], x * down[0] + y * down[1]
        quadrant = np.select([-below > abs(across), below > abs(across), across > 0], [0, 2, 1], 3)
        distance = np.hypot(x, y)
        rings = [distance <= radius * self.pixels_per_mm for radius in RADII_MM]
        return np.select(rings, [1, 2 + quadrant, 6 + quadrant], 0)
