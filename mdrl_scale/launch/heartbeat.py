"""Tell a dead rank from a slow one. Under NCCL, and for a lost node, no connection closes."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mdrl_scale.launch.topology import Topology

OVER = "over"  # in the store, once a rank has left a job that is not finished

_LONGEST_PAUSE = 5.0
_GRACE = 60.0  # seconds to end in order once the job is over


class Heartbeat:
    """Each rank raises a counter in the store from a thread, and watches the next rank's counter.

    Silence is counted in this rank's own beats, so a job that is suspended whole loses nobody.
    `give_up` ends the process, whose main thread may be stuck. It gets the silent rank, if known.
    """

    def __init__(
        self, store: Any, topology: Topology, seconds: float, give_up: Callable[[int | None], None]
    ) -> None:
        self._store, self._topology, self._give_up = store, topology, give_up
        self._pause = min(_LONGEST_PAUSE, seconds / 10)
        self._most_missed, self._grace = seconds / self._pause, min(_GRACE, seconds)
        self._stopped = threading.Event()
        self._unanswered = 0
        self._threads = [
            threading.Thread(target=work, daemon=True) for work in (self._beat, self._watch_store)
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopped.set()
        for thread in self._threads:
            thread.join(self._grace)

    def _beat(self) -> None:
        own, following = self._topology.rank, (self._topology.rank + 1) % self._topology.size
        heard, missed = 0, 0
        with suppress(RuntimeError):  # the store goes with rank 0
            while not self._store.check([OVER]):
                self._store.add(f"beats/{own}", 1)
                beats = self._store.add(f"beats/{following}", 0)
                missed = missed + 1 if beats == heard else 0
                heard = beats
                self._unanswered = 0
                if missed > self._most_missed:
                    self._store.add("failures", 1)  # so that no rank reports what follows from it
                    self._store.set(OVER, "")
                    self._give_up(following)
                if self._stopped.wait(self._pause):
                    return
        self._unanswered = -int(self._most_missed)  # keeps `_watch_store` quiet in the grace
        if not self._stopped.wait(self._grace):
            self._give_up(None)

    def _watch_store(self) -> None:
        """Give up on rank 0, which holds the store, if a call to the store does not return."""
        while not self._stopped.wait(self._pause):
            self._unanswered += 1
            if self._unanswered > self._most_missed:
                self._give_up(0)
