"""Reads the loss out of what a trainer prints, as every trainer that is built on transformers prints it."""

import math
import re
from typing import BinaryIO

from rollbook.backend.models.trained import Curve

MOST_POINTS = 200
_LONGEST_LINE = 10_000
_FIELD = re.compile(
    rb"""['"](loss|eval_loss|epoch)['"]:\s*['"]?(-?(?:\d{1,20}\.?\d{0,20}(?:e[+-]?\d{1,3})?|nan|inf))""", re.I
)


class LossReader:
    def __init__(self, log: BinaryIO) -> None:
        self._log, self._unended = log, b""
        self._count = 0
        self.curve = Curve()
        self.has_diverged = False
        """Whether the latest loss is no number."""

    def catch_up(self) -> None:
        while chunk := self._log.read(2**20):
            *lines, rest = re.split(rb"[\r\n]", self._unended + chunk)
            self._unended = rest[-_LONGEST_LINE:]
            for line in lines:
                self._take({name.decode(): float(value) for name, value in _FIELD.findall(line)})

    def _take(self, fields: dict[str, float]) -> None:
        self._count += "loss" in fields
        # A trainer that names no epoch is drawn by the number of its report.
        place = fields.get("epoch", self._count)
        if "loss" in fields:
            self.has_diverged = not math.isfinite(fields["loss"])
        train, validation = (
            _with_point(points, place, fields.get(name, math.nan))
            for name, points in (("loss", self.curve.train), ("eval_loss", self.curve.validation))
        )
        self.curve = Curve(train=train, validation=validation)


def _with_point(points: list[tuple[float, float]], place: float, loss: float) -> list[tuple[float, float]]:
    if not math.isfinite(place + loss):
        return points
    if len(points) >= MOST_POINTS:
        # The point that is closest to the one before it goes, so the curve stays evenly spread.
        closest = min(range(1, len(points)), key=lambda at: points[at][0] - points[at - 1][0])
        points = points[:closest] + points[closest + 1 :]
    return [*points, (place, loss)]
