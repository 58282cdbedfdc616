"""What every stage needs from its surroundings: a device, ranks, stage files and a watcher."""

import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.errors import InputError, MDRLError, Preempted
from mdrl_scale.runtime.clock import Clock
from mdrl_scale.store import (
    Bundle,
    content_key,
    has_checksums,
    has_zeroed_block,
    load_if_whole,
    save_bundle,
)

log = logging.getLogger("mdrl_scale")

# Part of every stage's key. It stays as first released, so that stopped runs resume after upgrades.
_KEY_PREFIX = "0.1.0", 1


class Watcher:
    """Receives a job's progress. This one does nothing; the terminal and W&B extend it."""

    @contextmanager
    def progress(self, title: str, total: int | None) -> Iterator[Callable[[int], None]]:
        """Yield a function to call with each number of units done."""
        yield lambda units: None

    def record(self, series: str, values: Mapping[str, float]) -> None:
        """Record one point of a curve, as in `record("train", {"step": 50, "loss": 0.2})`."""


@dataclass(frozen=True)
class Job:
    """The surroundings of a stage. The default is one silent CPU process that stores nothing."""

    device: str = "cpu"  # "cpu" or "cuda": this process's current GPU
    seed: int = 0
    ranks: Ranks = field(default_factory=Ranks)
    cache: Path | None = None
    scratch: Path | None = None  # inside a stage: where this rank keeps unfinished work
    watcher: Watcher = field(default_factory=Watcher)
    stop: threading.Event = field(default_factory=threading.Event)  # set by the signal handler
    warnings: list[dict[str, str]] = field(default_factory=list)
    logs_warnings: bool = True
    clock: Clock = field(default_factory=Clock)
    unchecked: list[Path] = field(default_factory=list)  # reused stages that have no checksums

    def alone(self) -> "Job":
        """Return a job for small work on this rank only, with no watcher, files or signals."""
        return Job(
            device=self.device, seed=self.seed, logs_warnings=False, unchecked=self.unchecked
        )

    def warn(self, message: str, advice: str) -> None:
        """Tell the user once, in the log and the report, what is amiss and what to do."""
        warning = {"message": message, "advice": advice}
        if warning not in self.warnings:
            self.warnings.append(warning)
            if self.ranks.first and self.logs_warnings:
                log.warning("%s %s", message, advice)

    def stop_if_asked(self, save: Callable[[], None] | None = None) -> None:
        """A collective: if any rank was signalled, all call `save` and raise `Preempted`."""
        if self.ranks.any(self.stop.is_set()):
            if save is not None:
                save()
            self.ranks.barrier()
            raise Preempted

    def stage(self, name: str, key: Any, compute: Callable[["Job"], Bundle]) -> Bundle:
        """A collective: return this rank's stored result for `key`, or compute and store it.

        `key` covers all that the result depends on, and is the same on every rank. `compute` gets
        a job whose `scratch` folder outlives an interruption. Jobs that want the same stage at
        once take turns, so that it is computed once. A damaged result is computed again.
        """
        self.stop_if_asked()
        with self.clock.measure(name):
            if self.cache is None:
                return compute(self)
            key = content_key(*_KEY_PREFIX, key, self.ranks.size)
            return self._stored(name, self.cache / f"{name}-{key}", compute)

    def resumable(self, name: str, compute: Callable[[], Bundle]) -> Bundle:
        """A collective: compute one piece of a stage, and keep it in `scratch` for a restart."""
        stored = None if self.scratch is None else self._load(self.scratch / name)
        if stored is not None:
            return stored
        self.stop_if_asked()
        piece = compute()
        if self.scratch is not None:
            save_bundle(self.scratch / name, piece)
        return piece

    @contextmanager
    def suspecting_unchecked(self) -> Iterator[None]:
        """If an error follows the use of stage files with no checksums, name them as suspects."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            if isinstance(error, MDRLError) or not self.unchecked:
                raise
            raise InputError(
                f"The job failed ({type(error).__name__}: {error}) on stage files that have no "
                f"checksums and may be damaged, last {self.unchecked[-1]}. Delete the stages "
                f"in {self.cache}, and run again."
            ) from None

    def _load(self, folder: Path) -> Bundle | None:
        """A collective: return this rank's bundle, or None unless every rank's is whole."""
        bundle = load_if_whole(folder)
        if bundle is not None and not has_checksums(folder):
            if has_zeroed_block(folder):
                log.warning("%s may be damaged (4 KB of zeros), so it is computed again.", folder)
                bundle = None
            else:
                self.unchecked.append(folder)
        return None if self.ranks.any(bundle is None) else bundle

    def _stored(self, name: str, folder: Path, compute: Callable[["Job"], Bundle]) -> Bundle:
        part = folder / f"rank-{self.ranks.rank}"
        scratch = folder / f"unfinished-{self.ranks.rank}"
        scratch.parent.mkdir(parents=True, exist_ok=True)
        with self.turn(folder):
            if (stored := self._load(part)) is not None:
                if self.ranks.first:
                    caveat = ", with no checksums to check it by" if part in self.unchecked else ""
                    log.info("%s: reused%s", name, caveat)
                self.warnings.extend(w for w in stored["warnings"] if w not in self.warnings)
                return stored["result"]
            scratch.mkdir(exist_ok=True)
            earlier = len(self.warnings)
            result = compute(replace(self, scratch=scratch))
            save_bundle(part, {"result": result, "warnings": self.warnings[earlier:]})
            self.ranks.barrier()
            shutil.rmtree(scratch, ignore_errors=True)
        return result

    @contextmanager
    def turn(self, folder: Path) -> Iterator[None]:
        """A collective: wait until no other job works in `folder`, and hold it."""
        import filelock

        lock = filelock.FileLock(folder / "lock")

        def taken_by_another_job() -> bool:
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                return True
            return False

        # Polling keeps the other ranks out of one long collective, which would time out.
        while self.ranks.any(self.ranks.first and taken_by_another_job()):
            time.sleep(0.2)
            self.stop_if_asked()
        try:
            yield
        finally:
            lock.release()
