"""Who holds which question, so that two people never get the same row."""

import json
import math
import time
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from mdrl_scale.serve.live.tickets import Asked
from mdrl_scale.store import write_text

TERM = 120.0  # seconds. An open page renews its lease while someone uses it


class Leases:
    """The questions that were handed out and not answered. A *seat* is one tab, and holds one.

    They are stored, so that a restart gives no open row to someone else.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._held: dict[Asked, tuple[str | None, float]] = {}  # its seat, and its end
        with suppress(OSError, ValueError, TypeError):  # without them, a row may be asked twice
            for cells, seat in json.loads(path.read_bytes()):
                self._held[Asked(*cells)] = seat, time.monotonic() + TERM if seat else -math.inf

    @property
    def all(self) -> list[Asked]:
        return list(self._held)

    def of(self, seat: str) -> Asked | None:
        """Return the seat's question. It keeps a lease that has ended until another takes it."""
        return next((asked for asked, (holder, _) in self._held.items() if holder == seat), None)

    def due(self, seat: str) -> list[Asked]:
        """Return what the seat should get before any new question: its own, or abandoned ones.

        Audit rows go first, since one that stays open before an answered one counts as an error.
        """
        own, now = self.of(seat), time.monotonic()
        free = [asked for asked, (_, end) in self._held.items() if end < now or asked == own]
        return sorted(free, key=lambda asked: (asked != own, asked.reason != "audit"))

    def give(self, asked: Asked, seat: str) -> None:
        """Lease a question to the seat, which abandons any other."""
        if (own := self.of(seat)) is not None:
            self._held[own] = None, -math.inf
        self._held[asked] = seat, time.monotonic() + TERM

    def drop(self, asked: Asked) -> None:
        self._held.pop(asked, None)

    def save(self) -> None:
        now = time.monotonic()
        held = [
            (astuple(asked), seat if end >= now else None)
            for asked, (seat, end) in self._held.items()
        ]
        with suppress(OSError):  # only answers must reach the disk
            write_text(self._path, json.dumps(held))
