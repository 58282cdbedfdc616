"""How the estimate and the accepted share have moved with the live answers."""

import json
from contextlib import suppress
from pathlib import Path

from mdrl_scale.review.live.learner import Progress

_DRAWN = 100  # points, about

# Answers, the estimate, the accepted share, and the estimate's interval
Point = tuple[int, float | None, float | None, tuple[float, ...] | None]


class Course:
    """A point for each number of answers. Its file is only appended to."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._points: list[Point] = []
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError, TypeError):  # a crash may have torn it
                answers, estimate, accepted, interval = json.loads(line)
                self._place((answers, estimate, accepted, interval and tuple(interval)))

    def add(self, answers: int, progress: Progress) -> None:
        point = answers, progress.estimate, progress.accepted, progress.interval
        if self._points[-1:] != [point]:
            self._place(point)
            with suppress(OSError), self._path.open("a") as file:
                file.write("\n" + json.dumps(point, default=float))

    def drawn(self) -> list[Point]:
        """Return enough points for a small chart, with the first and the last."""
        return self._points[: -1 : 1 + len(self._points) // _DRAWN] + self._points[-1:]

    def _place(self, point: Point) -> None:
        while self._points and self._points[-1][0] >= point[0]:  # as after an undoing
            self._points.pop()
        self._points.append(point)
