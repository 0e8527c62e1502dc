"""The measurement groups of a report: TID 1410 for what is drawn, and TID 1501 for numbers.

OHIF refuses a whole report if it has no group, or a group without coordinates. It labels a mark
with its finding site, so that is the landmark itself.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from fundus_detector.arrays import Point
from fundus_detector.landmarks import Disc, DiscFovea, Fovea
from fundusd.analysis.result import Result
from fundusd.objects import codes as c
from fundusd.objects import content
from fundusd.objects.content import CONTAINS, CONTEXT, MODIFIER, code, container, number, text
from fundusd.objects.encoding import Encoded
from fundusd.objects.origin import Origin

SIDES = {"L": c.LEFT, "R": c.RIGHT}


def measurement_groups(origin: Origin, result: Result) -> Iterator[Encoded]:
    """Make a group for each landmark and measure of a result; there is always one."""
    found, groups = result.landmarks, _Groups(origin, result)
    if disc := found.disc:
        yield groups.centre("disc", c.DISC, disc)
        if not disc.outline_estimated:
            yield groups.outline(disc)
    if found.fovea:
        yield groups.centre("fovea", c.FOVEA, found.fovea)
    halves = found.arch.halves if found.arch else ()
    for half, where in zip(halves, (c.SUPERIOR, c.INFERIOR), strict=False):
        if half:
            yield groups.arch(half, where)
    if gap := found.disc_fovea:
        yield groups.disc_to_fovea(gap)
    if side := found.side:
        yield groups.side(side.value, side.confidence)
    if not (disc or found.fovea):
        yield groups.no_landmarks()


@dataclass(frozen=True)
class _Groups:
    origin: Origin
    result: Result

    def centre(self, name: str, finding: c.Code, landmark: Disc | Fovea) -> Encoded:
        if landmark.in_view:
            parts = [
                code(c.PURPOSE_OF_REGION, c.CENTRE),
                self._region("POINT", [landmark.point]),
                self._site(finding),
                _certainty(landmark.confidence),
            ]
            return self._group(name, finding, parts, "1410")
        column = number(c.ESTIMATED_COLUMN, landmark.x + 0.5, c.PIXELS, self._evidence)
        row = number(c.ESTIMATED_ROW, landmark.y + 0.5, c.PIXELS, self._evidence)
        certainty = _certainty(landmark.confidence, self._evidence)
        return self._group(name, finding, [column, row, certainty])

    def outline(self, disc: Disc) -> Encoded:
        parts = [
            code(c.PURPOSE_OF_REGION, c.OUTLINE),
            self._region("POLYLINE", [*disc.outline, disc.outline[0]]),
            self._site(c.DISC),
            number(c.DIAMETER, disc.diameter, c.PIXELS),
        ]
        if not disc.whole:
            parts.append(text(c.COMMENT, "Cut by the field's edge, and completed"))
        return self._group("disc outline", c.DISC, parts, "1410")

    def arch(self, half: Sequence[Point], where: c.Code) -> Encoded:
        site = self._site(c.ARCH, code(c.TOPOGRAPHY, where, MODIFIER))
        parts = [self._region("POLYLINE", half), site]
        return self._group(f"{where.meaning.lower()} arch", c.ARCH, parts, "1410")

    def disc_to_fovea(self, gap: DiscFovea) -> Encoded:
        measures = [
            number(c.DISTANCE, gap.pixels, c.PIXELS, self._evidence),
            number(c.IN_DISC_DIAMETERS, gap.disc_diameters, c.RATIO, self._evidence, places=2),
        ]
        if gap.degrees is not None:
            measures.append(number(c.ANGLE, gap.degrees, c.DEGREES, self._evidence))
        return self._group("disc to fovea", c.RETINA, measures)

    def side(self, side: str, confidence: float) -> Encoded:
        parts = [_certainty(confidence, self._evidence), code(c.LATERALITY, SIDES[side])]
        return self._group("side from the pixels", c.EYE, parts)

    def no_landmarks(self) -> Encoded:
        """The picture's height, along its left edge: a viewer prints the reason beside that."""
        height = self.result.height
        edge = self._inferred_from("POLYLINE", [(-0.5, -0.5), (-0.5, height - 0.5)])
        reason = text(c.COMMENT, f"No landmarks, {self.result.landmarks.reason}")
        return self._group("photograph", c.EYE, [number(c.HEIGHT, height, c.PIXELS, edge), reason])

    @cached_property
    def _evidence(self) -> Encoded:
        """What numbers are inferred from: the two centres, or else the picture as a whole.

        They are loose points, because OHIF would print a line's numbers over the disc's name.
        """
        found, right, bottom = self.result.landmarks, self.result.width, self.result.height
        points = [one.point for one in (found.disc, found.fovea) if one and one.in_view]
        if len(points) < 2:
            points = [(x - 0.5, y - 0.5) for x in (0, right) for y in (0, bottom)]
        return self._inferred_from("MULTIPOINT", points)

    def _region(self, shape: str, points: Sequence[Point]) -> Encoded:
        return self._coordinates(CONTAINS, c.IMAGE_REGION, shape, points)

    def _inferred_from(self, shape: str, points: Sequence[Point]) -> Encoded:
        return self._coordinates("INFERRED FROM", c.SOURCE_OF_MEASUREMENT, shape, points)

    def _coordinates(
        self, relation: str, name: c.Code, shape: str, points: Sequence[Point]
    ) -> Encoded:
        source = content.image(self.origin.reference, c.SOURCE, "SELECTED FROM")
        data = content.graphic_data(points, (self.result.width, self.result.height))
        return content.coordinates(relation, name, shape, data, source)

    def _site(self, landmark: c.Code, *modifiers: Encoded) -> Encoded:
        # A side in dispute is stated twice elsewhere, and given to no finding.
        seen, disputed = self.result.landmarks.side, self.result.side_disputed
        side = [code(c.LATERALITY, SIDES[seen.value], MODIFIER)] if seen and not disputed else []
        return code(c.FINDING_SITE, landmark, MODIFIER, (*side, *modifiers))

    def _group(
        self, name: str, finding: c.Code, children: list[Encoded], tid: str = "1501"
    ) -> Encoded:
        head = [
            text(c.TRACKING_IDENTIFIER, name, CONTEXT),
            content.uid_reference(c.TRACKING_UID, self.origin.instance_uid(name)),
            code(c.FINDING, finding),
        ]
        return container(c.GROUP, [*head, *children], tid)


def _certainty(confidence: float, *evidence: Encoded) -> Encoded:
    return number(c.CERTAINTY, math.floor(confidence * 1000) / 10, c.PERCENT, *evidence)
