"""Tell the rows that an audit was drawn from, from those that were added since.

Each row has a 64-bit key, from its id or else from its cells, and an audit's notes carry the sum of
the keys. So a guess at the earlier rows can be checked, and a wrong one is never used.
"""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from mdrl_scale.config import Config
from mdrl_scale.config.addresses import is_web
from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import blocks
from mdrl_scale.errors import InputError, MDRLError
from mdrl_scale.labels.answers import Snapshot
from mdrl_scale.labels.appended import count_audits
from mdrl_scale.labels.reviews.cell_hashes import joined
from mdrl_scale.labels.reviews.row_content import RowContent
from mdrl_scale.remote.paths import as_path
from mdrl_scale.runtime.job import Job, log
from mdrl_scale.store import atomic_file
from mdrl_scale.text import as_list
from mdrl_scale.trust.coverage import open_rows

ARRIVALS = "arrivals.npy"  # in a run folder: the rows' keys, in the order in which runs met them


@dataclass(frozen=True, eq=False)
class Arrivals:
    """The keys of the data's rows, and the folders of the runs that may have seen fewer."""

    keys: np.ndarray | None  # None if the rows have neither ids nor cells
    folders: list[Path]
    stale: frozenset[Snapshot] = frozenset()  # those of audits that had as many rows, but others

    @classmethod
    def of(cls, data: Dataset, config: Config, job: Job) -> "Arrivals":
        """A collective: take the key of each row."""
        with job.clock.measure("read"):
            keys = _of_cells(data, config, job) if data.ids is None else _of_ids(data.ids)
        files = (as_path(name) for name in as_list(config.data.labels) if not is_web(name))
        folders = [Path(config.output), *dict.fromkeys(file.parent for file in files)]
        # Without ids, nothing tells a replaced row from an edited one.
        stale = frozenset() if data.ids is None else _stale(data, keys, config, job)
        return cls(keys, folders, stale)

    @property
    def checksum(self) -> str:
        return _checksum(self.keys)

    def with_audits(self, data: Dataset, job: Job) -> Dataset:
        """A collective: let the audits that were drawn before rows were added count again."""
        if self.stale:
            draws = [replace(one, is_stale=one.among in self.stale) for one in data.answers.draws]
            standing = [one for one in draws if one.is_of_all(len(data))]
            marked = replace(data.answers, draws=tuple(draws))
            data = replace(data, answers=marked.counting(standing, data.labels.labelled))
        if all(one.is_of_all(len(data)) for one in data.answers.draws):
            return data
        answers, is_open = data.answers, np.zeros(len(data), bool)
        if job.ranks.first:
            is_open[open_rows(data, data.labels)] = True
            labelled = data.labels.labelled
            answers = count_audits(answers, labelled, is_open, cache(self.find), job.seed)
        return replace(data, answers=job.ranks.agreed(answers))

    def find(self, then: Snapshot) -> np.ndarray | None:
        """Return a mask of rows that the data surely had `then`, or None if some have gone since.

        It is also None if new rows lie scattered among the old, and no run's record is at hand.
        """
        if self.keys is None or not then.checksum or then.rows > len(self.keys):
            return None
        if (mask := _around_one_block(self.keys, then)) is not None:
            return mask
        for record in map(_record, self.folders):
            if _checksum(old := record[: then.rows]) == then.checksum:
                added = _added(old, self.keys)
                # Nothing tells an old row from a new one that equals it, so both count as new.
                return None if added is None else ~np.isin(self.keys, added)
        return None

    def write(self, folder: Path, job: Job) -> list[str]:
        """Extend the record on the first rank, and return the name of its file."""
        if self.keys is None:
            return []
        if job.ranks.first:
            longest = self.keys[:0], self.keys
            for record in map(_record, self.folders):
                if len(record) > len(longest[0]):
                    added = _added(record, self.keys)
                    longest = longest if added is None else (record, added)
            with atomic_file(folder / ARRIVALS) as partial:
                np.save(partial, np.concatenate(longest))
        return [ARRIVALS]


def _stale(data: Dataset, keys: np.ndarray | None, config: Config, job: Job) -> frozenset[Snapshot]:
    """A collective: return the audits' snapshots that have today's number of rows, but not ids."""
    snapshots = {one.among for one in data.answers.draws if one.among and one.among.checksum}
    stale = {one for one in snapshots if one.rows == len(data) and one.checksum != _checksum(keys)}
    if stale:  # the rows may have been given their ids since
        stale.discard(Snapshot(len(data), _checksum(_of_cells(data, config, job))))
    return frozenset(stale)


def _of_ids(ids: pa.Array) -> np.ndarray:
    if pa.types.is_integer(ids.type):
        return joined([ids.to_numpy().astype(np.uint64)])
    spans = blocks(slice(0, len(ids)), 64)
    texts = (text for span in spans for text in ids[span].cast(pa.large_string()).to_pylist())
    return np.fromiter((xxhash.xxh3_64_intdigest(one.encode()) for one in texts), np.uint64)


def _of_cells(data: Dataset, config: Config, job: Job) -> np.ndarray | None:
    """A collective: hash each row's inputs. Texts and images were hashed when they were read."""
    source = data.arrays if data.table is None else data.table
    if source is None:
        return None
    content = RowContent(source, data.featuriser, data.content, len(data), config.data, job)
    columns = [one.hashes for one in data.content]
    if (rest := content.rest([one.name for one in data.content])).columns:
        try:
            columns.append(content.hashes([rest], np.arange(len(data)))[0, :, 0])
        except InputError as error:  # the review then warns that it knows rows only by number
            log.debug("The rows cannot be read again: %s", error)
            return None
    return joined(columns)


def _checksum(keys: np.ndarray | None) -> str:
    return "" if keys is None else f"{keys.sum(dtype=np.uint64):016x}"


def _around_one_block(keys: np.ndarray, then: Snapshot) -> np.ndarray | None:
    """Find the old rows if the new ones lie together, or at both ends. The very end comes first."""
    sums = np.cumsum(np.concatenate([np.zeros(1, np.uint64), keys, keys[: then.rows]]))
    matches = sums[then.rows :] - sums[: len(keys) + 1] == int(then.checksum, 16)
    return np.roll(np.arange(len(keys)) < then.rows, matches.argmax()) if matches.any() else None


def _added(old: np.ndarray, keys: np.ndarray) -> np.ndarray | None:
    """Return the `keys` that are left without the `old` ones, or None if one of those is gone."""
    if len(old) == len(keys):
        return keys[:0] if _checksum(old) == _checksum(keys) else None
    distinct, places = np.unique(np.concatenate([keys, old]), return_inverse=True)
    counts = np.bincount(places, np.where(np.arange(len(places)) < len(keys), 1, -1)).astype(int)
    return None if counts.min() < 0 else np.repeat(distinct, counts)


def _record(folder: Path) -> np.ndarray:
    """Read a folder's record. One that is absent or damaged has no rows."""
    try:
        with (folder / ARRIVALS).open("rb") as file:
            return np.load(file, allow_pickle=False).astype(np.uint64, copy=False).ravel()
    except (OSError, ValueError, EOFError, MDRLError):
        return np.empty(0, np.uint64)
