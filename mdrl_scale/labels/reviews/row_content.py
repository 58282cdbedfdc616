"""Hash the rows of the data as the user wrote them, and find rows by those hashes.

Features will not do for that. Their offsets, filled gaps and codes depend on the other rows.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.featuriser import Featuriser
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.batch import Batch
from mdrl_scale.data.formats.cells import flat, is_text
from mdrl_scale.data.formats.memory import numbered_names
from mdrl_scale.data.formats.names import find_name, weak_columns
from mdrl_scale.data.formats.rereading import read_again
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.rows import blocks, stored_width
from mdrl_scale.data.table.choice import feature_array
from mdrl_scale.data.table.columns import Column
from mdrl_scale.labels.reviews.cell_hashes import (
    COARSE,
    FINE,
    cell_hashes,
    is_hashable,
    joined,
    vector_hashes,
)
from mdrl_scale.labels.reviews.fingerprints import HASH_BITS, TAG_BITS
from mdrl_scale.labels.reviews.matching import Lookalikes
from mdrl_scale.runtime.job import Job
from mdrl_scale.text import folded

MOST_ARRAY_COLUMNS = 20  # a wider array is one vector a row, to a person and here
SHOWN_CHARACTERS = 900  # fewer than a review shows of any cell
_SAMPLE, _VECTOR = "a few values", "all values"  # the columns of a wide array
_SAMPLED = 16  # values, which rule out most rows at little cost

T = TypeVar("T")
_Hasher = Callable[[str, np.ndarray, int], np.ndarray]  # `cell_hashes` of a column, at some places


@dataclass(frozen=True)
class Part:
    """One column, or several that share a hash."""

    columns: tuple[str, ...]

    @property
    def tag(self) -> int:
        names = "\0".join(map(folded, self.columns))
        return xxhash.xxh3_64_intdigest(names.encode(errors="replace")) >> 64 - TAG_BITS

    def hashes(self, hasher: _Hasher, places: np.ndarray) -> np.ndarray:
        """Return the part's two hashes of each row, as `cell_hashes` does for a column."""
        if len(self.columns) == 1:
            return shortened(hasher(self.columns[0], places, FINE))
        whole = joined(hasher(name, places, COARSE)[0] for name in self.columns)
        return shortened(np.stack([whole, whole]))


def shortened(hashes: np.ndarray) -> np.ndarray:
    """Keep the bits that a fingerprint has room for."""
    return hashes >> np.uint64(64 - HASH_BITS)


@dataclass(frozen=True, eq=False)
class RowContent:
    """The columns of a table or of arrays. Each method that reads them is a collective."""

    source: Table | ArrayFiles
    featuriser: Featuriser
    content: Sequence[Content]
    count: int
    settings: DataSettings
    job: Job
    as_shown: bool = False  # as in `review.csv`: an image is its path, and a long text is cut

    @cached_property
    def labels(self) -> list[str]:
        """The data's own columns of labels."""
        found = {find_name(name, self.source.names) for name in self.settings.label_columns}
        return [name for name in self.names if name in found]

    @property
    def features(self) -> list[str]:
        """The columns that are learnt from."""
        if isinstance(self.source, Table):
            return [*(one.name for one in self.content), *self._fitted]
        width = self.featuriser.input_width
        return numbered_names(width) if width <= MOST_ARRAY_COLUMNS else [_SAMPLE, _VECTOR]

    @property
    def inputs(self) -> list[str]:
        """The features, and the columns that were dropped for what they hold, as constants are."""
        names = self.featuriser.table_names
        if isinstance(self.source, Table):
            names = [found for name in names if (found := self._as_spelt(name))]
        return list(dict.fromkeys([*self.features, *names]))

    @property
    def names(self) -> list[str]:
        """All columns but a nameless row number, the truth and the weak labels.

        The truth must not sway a run, and weak labels may be rewritten between two reviews.
        """
        source, inputs = self.source, self.inputs
        if isinstance(source, Table):
            others = [name for name in source.names if name not in source.unnamed]
        else:
            lengths = [shape[:1] for shape in source.shapes.values() if len(shape) > 1]
            others = [name for name in source.names if source.shapes[name] in lengths]
        apart = {find_name(self.settings.truth, source.names)}
        apart.update(weak_columns(self.settings, source.names))
        return [name for name in dict.fromkeys([*inputs, *others]) if name not in apart]

    def rest(self, apart: Sequence[str]) -> Part:
        """Return one part for all the inputs of a wide table that are not kept `apart`."""
        return Part(tuple(sorted(set(self.inputs).difference(apart), key=folded)))

    def day_first(self, name: str) -> bool:
        column = self._fitted.get(name)
        return bool(column.day_first if column else self.settings.day_first)

    def hashes(self, parts: Sequence[Part], rows: np.ndarray) -> np.ndarray:
        """Return the two hashes of each row and part, in the shape (2, rows, parts)."""

        def work(own: np.ndarray, hasher: _Hasher) -> np.ndarray:
            return np.stack([part.hashes(hasher, np.arange(len(own))) for part in parts], axis=2)

        distinct, places = np.unique(rows, return_inverse=True)
        return np.concatenate(self._read(parts, distinct, work), axis=1)[:, places]

    def search(
        self, parts: Sequence[Part], wanted: np.ndarray, features: int
    ) -> Iterator[Lookalikes]:
        """For each line of `wanted` hashes, find the rows that have its first `features` parts."""

        def work(own: np.ndarray, hasher: _Hasher) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            places, so_far = np.arange(len(own)), np.zeros(len(own), np.uint64)
            # Part by part, since the first already rules out nearly every row.
            for number, part in enumerate(parts[:features]):
                if len(places):
                    hashes = _nearest(part.hashes(hasher, places), wanted[:, number])
                    so_far = joined([so_far, hashes])
                    kept = np.isin(so_far, prefixes[number])
                    places, so_far = places[kept], so_far[kept]
            others = np.empty((len(places), len(parts) - features), np.uint64)
            for number in range(features, len(parts) if len(places) else 0):
                hashes = parts[number].hashes(hasher, places)
                others[:, number - features] = _nearest(hashes, wanted[:, number])
            return own[places], so_far, others

        prefixes = [np.zeros(len(wanted), np.uint64)]
        for column in wanted.T[:features]:
            prefixes.append(joined([prefixes[-1], column]))
        del prefixes[0]
        found = self._read(parts, np.arange(self.count), work)
        rows, keys, others = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(keys, kind="stable")
        ends = (np.searchsorted(keys[order], prefixes[-1], side) for side in ("left", "right"))
        return (  # one at a time, since each may have a large share of all rows
            Lookalikes(rows[order[start:stop]], others[order[start:stop]] == line[features:])
            for line, start, stop in zip(wanted, *ends, strict=True)
        )

    @cached_property
    def _fitted(self) -> dict[str, Column]:
        return {self._as_spelt(one.name) or one.name: one for one in self.featuriser.table_columns}

    def _as_spelt(self, name: str) -> str | None:
        """Return the source's name for a featuriser's column. New rows may spell it otherwise."""
        return name if name in self._source_names else find_name(name, self.source.names)

    @cached_property
    def _source_names(self) -> set[str]:
        return set(self.source.names)

    def _read(
        self, parts: Sequence[Part], rows: np.ndarray, work: Callable[[np.ndarray, _Hasher], T]
    ) -> list[T]:
        """Read the parts' columns at `rows`, and return what `work` makes of each batch."""
        names = list(dict.fromkeys(name for part in parts for name in part.columns))
        if isinstance(self.source, ArrayFiles):
            return self._read_arrays(self.source, names, rows, work)
        content, fitted = {one.name: one for one in self.content}, self._fitted
        files = [one.name for one in self.content if one.modality.in_files and not self.as_shown]
        if not (stored := [name for name in names if name not in files]):
            return [work(rows, lambda name, at, _: np.stack([content[name].hashes[rows[at]]] * 2))]

        def of_batch(own: np.ndarray, batch: Batch, places: np.ndarray) -> T:
            def hasher(name: str, at: np.ndarray, bits: int) -> np.ndarray:
                if name in files:
                    return np.stack([content[name].hashes[own[at]]] * 2)
                cells, column = flat(batch.table[name]), fitted.get(name)
                is_vector = column and column.kind == "vector"
                if not (is_vector or name in content or is_hashable(cells.type)):
                    return np.zeros((2, len(at)), np.uint64)
                cells = cells.take(places[at])
                if column and is_vector:
                    spans = blocks(slice(0, len(cells)), column.width)
                    return np.hstack([vector_hashes(column.values(cells[n], batch)) for n in spans])
                if name in content and not is_text(cells.type):
                    cells = content[name].modality.as_written(cells)
                if self.as_shown and is_text(cells.type):
                    cells = pc.utf8_slice_codeunits(cells, 0, SHOWN_CHARACTERS)
                return cell_hashes(cells, bits, self.day_first(name))

            return work(own, hasher)

        return read_again(self.source, stored, rows, of_batch, self.job)

    def _read_arrays(
        self,
        files: ArrayFiles,
        names: list[str],
        rows: np.ndarray,
        work: Callable[[np.ndarray, _Hasher], T],
    ) -> list[T]:
        ranks, features = self.job.ranks, self.features

        def read_own() -> list[T]:
            matrix = feature_array(files, self.settings)
            vectors = {name: files.values(name)[:, 0] for name in names if name not in features}

            def hasher(own: np.ndarray, block: Any, name: str, at: np.ndarray, bits: int) -> Any:
                if name in vectors:
                    return cell_hashes(_as_cells(vectors[name][own[at]]), bits)
                if name == _VECTOR:
                    return vector_hashes(block[at])
                if name == _SAMPLE:
                    return vector_hashes(block[:, :: max(1, block.shape[1] // _SAMPLED)][at])
                cells = block[:, [features.index(name)]][at]
                cells = cells.toarray() if hasattr(cells, "tocsr") else cells
                return cell_hashes(_as_cells(cells[:, 0]), bits)

            results = []
            for span in blocks(ranks.local_rows(len(rows)), stored_width(matrix)):
                own = rows[span]
                is_run = own[-1] - own[0] + 1 == len(own)  # which a file reads far faster
                block = matrix[slice(own[0], own[-1] + 1) if is_run else own]
                results.append(work(own, partial(hasher, own, block)))
            return results

        return [result for part in gather_or_raise(read_own, ranks) for result in part]


def _nearest(hashes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return each row's first hash if it is wanted, and otherwise its second."""
    return np.where(np.isin(hashes[0], wanted), *hashes)


def _as_cells(values: np.ndarray) -> pa.Array:
    """Give an array's values a type that Arrow has."""
    if values.dtype.kind in "biuf" and values.dtype != np.float16:
        return pa.array(values.astype(np.float64))
    return pa.array(map(str, values), pa.string())
