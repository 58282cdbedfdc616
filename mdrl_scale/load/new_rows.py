"""Stream new rows through a fitted featuriser."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.embed import content_featuriser
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.data.featuriser import Featuriser
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.folder_table import FolderTable
from mdrl_scale.data.formats.matrices import run_of
from mdrl_scale.data.formats.memory import vector
from mdrl_scale.data.formats.names import find_name, require_name, weak_columns
from mdrl_scale.data.formats.share import Share
from mdrl_scale.data.formats.tables import Table, joined
from mdrl_scale.data.rows import blocks, stored_width
from mdrl_scale.data.table.choice import feature_array
from mdrl_scale.errors import InputError
from mdrl_scale.labels.answers import Answers
from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.load.files import open_data, read_ids
from mdrl_scale.model import Model
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key


@dataclass(frozen=True)
class NewRows:
    """Iterating gives (ids, float32 features), a block at a time. Very wide ones are CSR.

    A block with content is `Rows`, and is embedded when it is indexed.
    """

    source: Table | ArrayFiles
    settings: DataSettings  # with the columns named that the data or the model leaves no doubt of
    ids: pa.Array | None  # of all ranks' rows
    _blocks: Callable[[], Iterator[np.ndarray]]
    first: int = 0  # the rows before this rank's

    @property
    def from_text(self) -> bool:
        return self.source.from_text

    def check_reviewable(self, featuriser: Featuriser) -> None:
        """Refuse a review of rows that its answers could not find among the model's data."""
        is_table = isinstance(self.source, Table)
        if self.ids is None and is_table == (featuriser.input_names is None):
            kinds = ("a table", "an array") if is_table else ("an array", "a table")
            raise InputError(
                f"review.new_rows: {self.source.origin} is {kinds[0]} with no ids, and the model "
                f"was made from {kinds[1]}, so answers could not find their rows again. Name a "
                f"column of ids in data.id, or save the rows as {kinds[1]}."
            )

    def as_dataset(self, count: int, model: Model, job: Job) -> Dataset:
        """A collective: describe all `count` rows as a review needs them, with no features."""
        featuriser = model.featuriser
        table = self.source if isinstance(self.source, Table) else None
        content: list[Content] = []
        if table and featuriser.embedders:
            reserved = _reserved(self.settings, table)
            columns = content_featuriser(featuriser).content_values(table, reserved, self.settings)
            content = [Content.scan(values, job) for values in columns]
        given, blank = model.examples.labels, model.target.encoding.unlabelled
        values = np.full((count, *given.values.shape[1:]), blank, given.values.dtype)
        labels = Labels(model.target, values, np.full(count, Source.NONE, np.int8))
        # No run's data has this key, so the answers will find their rows by their content.
        key = content_key("new rows", str(self.source.origin), count)
        nothing = np.empty((count, 0), np.float32)
        data = Dataset(nothing, labels, Answers(), featuriser, key, [], ids=self.ids)
        return replace(data, content=content, table=table)

    def __iter__(self) -> Iterator[tuple[pa.Array, np.ndarray]]:
        first = self.first
        for block in self._blocks():
            last = first + block.shape[0]
            ids = pa.array(np.arange(first, last)) if self.ids is None else self.ids[first:last]
            yield ids, block
            first = last


def read_new_rows(
    settings: DataSettings, featuriser: Featuriser, ranks: Ranks | None = None
) -> NewRows:
    """Open new rows for a featuriser. Columns are matched by name, and others are ignored.

    The id column of training is used if it is there. With `ranks` it is a collective, and each
    gets its own run of the rows, which may be empty.
    """
    featuriser.check_reads_new_rows()
    ranks, content = ranks or Ranks(), featuriser.embedders
    data, settings = _open(settings, featuriser)
    id_name = find_name(featuriser.id_name, data.names)
    if settings.id is not None:
        id_name = require_name(settings.id, data.names, "data.id", data.origin)
    settings = replace(settings, id=id_name)
    if isinstance(data, ArrayFiles):
        return _of_arrays(data, settings, featuriser, ranks)
    reserved = _reserved(settings, data)
    if (
        content
        and not id_name
        and len({*data.names} - {*data.partitions, *reserved}) <= len(content)
    ):
        data.keep_empty_rows()
    featuriser.transform_table(data, reserved, settings)  # refuses a lacking column at once
    own = data.shared(Share.of_rank(ranks.rank, ranks.size))
    read = partial(featuriser.transform_table, own, reserved, settings)
    return _of_table(data, own, settings, read, ranks)


def _reserved(settings: DataSettings, table: Table) -> list[str]:
    """Return the columns that the settings give another role than that of a feature."""
    roles = settings.id, *settings.label_columns, settings.truth, settings.group
    named = [name for role in roles if (name := find_name(role, table.names))]
    return named + weak_columns(settings, table.names)


def _open(
    settings: DataSettings, featuriser: Featuriser
) -> tuple[Table | ArrayFiles, DataSettings]:
    """Open `data.path`. A folder stands for its files, or else for the table of them."""
    hints = featuriser.input_names or list(featuriser.embedders)
    data = open_data(settings, [*hints, *filter(None, [settings.id])])
    if not isinstance(data, FolderTable):
        return data, settings
    kinds = {one.kind for one in featuriser.embedders.values()}
    if data.metadata and data.kind not in kinds:
        return data.metadata, settings
    if not kinds:
        raise InputError(f"{data.origin} holds {data.kind}s, and the model was not made from any.")
    return data, data.complete(settings)


def _of_arrays(
    files: ArrayFiles, settings: DataSettings, featuriser: Featuriser, ranks: Ranks
) -> NewRows:
    id_name = settings.id
    cells = vector(files.values(id_name), "data.id") if id_name else None
    matrix = feature_array(files, settings, id_name)
    local, held = ranks.local_rows(matrix.shape[0]), []

    def place(row: int) -> str:
        return files.place(local.start + row)

    def check() -> None:
        if local.stop > local.start:
            own = run_of(matrix, local)
            held.append(featuriser.transform_matrix(own, files.origin, place))

    def read() -> Iterator[np.ndarray]:
        for rows in held:
            yield from (rows[span] for span in blocks(slice(0, rows.shape[0]), stored_width(rows)))

    gather_or_raise(check, ranks)
    ids = None if cells is None else read_ids(cells, matrix.shape[0], files)
    return NewRows(files, settings, ids, read, local.start)


def _of_table(
    table: Table,
    own: Table,
    settings: DataSettings,
    read: Callable[[], Iterator[np.ndarray]],
    ranks: Ranks,
) -> NewRows:
    id_name = settings.id
    if id_name:  # read first, since their type and their uniqueness depend on all of them
        names = [id_name]
        cells = gather_or_raise(lambda: [b.table[0] for b in own.batches(names, names)], ranks)
        counts = [sum(map(len, parts)) for parts in cells]
    elif ranks.size > 1:
        counts = gather_or_raise(own.count, ranks)
    else:
        return NewRows(table, settings, None, read)
    table.check_rows(sum(counts))
    ids = read_ids(joined(list(chain(*cells))), sum(counts), table) if id_name else None
    return NewRows(table, settings, ids, read, sum(counts[: ranks.rank]))
