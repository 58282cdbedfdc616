"""Read some rows again as the user wrote them, which their features cannot show."""

import mmap
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from mdrl_scale.backend.faults import gather_or_raise, on_first_rank
from mdrl_scale.config import DataSettings
from mdrl_scale.data import Dataset, Featuriser
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.showing import shown_cells, thumbnail
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.batch import Batch
from mdrl_scale.data.formats.cells import flat, is_text
from mdrl_scale.data.formats.folder_table import FolderTable
from mdrl_scale.data.formats.memory import numbered_names
from mdrl_scale.data.formats.names import find_name
from mdrl_scale.data.formats.rereading import read_again
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.table.choice import feature_array
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reviews.row_content import MOST_ARRAY_COLUMNS
from mdrl_scale.load.files import open_data
from mdrl_scale.review.cell_text import MOST_CELL, MOST_TEXT, as_text, is_readable, tidy
from mdrl_scale.runtime.job import Job
from mdrl_scale.text import as_list, printable

MOST_COLUMNS = 50
_PROBED_COLUMNS = 4 * MOST_COLUMNS
_SURELY_SHOWN = 12  # of the most telling columns
_QUALITY = 85
_DEMO_SHAPE = (1797, 64)
_NEIGHBOURS, _LONGEST_NAME = 10, 100


@dataclass(frozen=True)
class Excerpt:
    """What one row holds, by column."""

    cells: dict[str, str | None] = field(default_factory=dict)  # as written; an image is its path
    texts: dict[str, str] = field(default_factory=dict)  # what a page shows in place of some cells
    pictures: dict[str, bytes | None] = field(default_factory=dict)  # None: it cannot be read


@dataclass(frozen=True)
class Excerpts:
    columns: dict[str, str] = field(default_factory=dict)  # the kind of each: text, image or plain
    rows: dict[int, Excerpt] = field(default_factory=dict)
    left_out: int = 0  # columns, for want of room

    def of(self, row: int) -> Excerpt:
        return self.rows.get(row, Excerpt())


def read_excerpts(
    sides: Mapping[int, int],
    data: Dataset,
    settings: DataSettings,
    job: Job,
    telling: Sequence[str] = (),
) -> Excerpts:
    """A collective: read the rows in `sides`, which gives the longest side of their pictures.

    `telling` names columns, the most telling first. Its first few are never left out.
    """
    if not sides:
        return Excerpts()
    if settings.path is None and data.edges is not None:
        found = {row: Excerpt({"neighbours": _neighbours(row, data)}) for row in sides}
        return Excerpts({"neighbours": "plain"}, found)
    if settings.path is None:
        return _digits(sides, data) if data.features.shape == _DEMO_SHAPE else Excerpts()
    try:
        return _from_files(sides, data, settings, job, telling[:_SURELY_SHOWN])
    except InputError as error:  # no reason to lose the results of a long job
        job.warn(
            f"The rows to review are listed without their content. {error}",
            "If the data was moved or changed during the run, run again.",
        )
        return Excerpts()


def hold_excerpts(
    rows: np.ndarray, data: Dataset, settings: DataSettings, job: Job, telling: Sequence[str]
) -> Callable[[Mapping[int, int]], Excerpts]:
    """Read the ascending `rows` once, and return a quick `read_excerpts` for any of them.

    A table's cells wait in a nameless file, since they may be whole images. Pictures are made only
    when they are asked for. There must be one rank.
    """
    source = settings.path and open_source(data, settings, job)
    if not isinstance(source, Table):
        whole = read_excerpts(dict.fromkeys(rows.tolist(), 0), data, settings, job)
        return lambda sides: replace(whole, rows={r: whole.rows[r] for r in sides if whole.rows})
    columns, left_out = _columns(source, data, settings, telling[:_SURELY_SHOWN])
    if not columns:
        return lambda sides: Excerpts(left_out=left_out)
    content, featuriser = data.content, data.featuriser  # and not the features, which are large

    with tempfile.TemporaryFile() as file:

        def spill(own: np.ndarray, batch: Batch, at: np.ndarray) -> tuple[int, Path | None]:
            start, names = file.tell(), batch.table.column_names
            cells = pa.table({name: flat(batch.table[name]).take(at) for name in names})
            with pa.ipc.new_stream(file, cells.schema) as stream:
                stream.write(cells)
            return start, batch.folder

        spilt = read_again(source, list(columns), rows, spill, job)
        file.flush()
        mapped = pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    batches = [
        Batch(pa.ipc.open_stream(mapped[start:]).read_all(), str, folder=folder)
        for start, folder in spilt
    ]
    places = [(batch, place) for batch in batches for place in range(len(batch.table))]

    def excerpt(row: int, side: int) -> Excerpt:
        batch, place = places[np.searchsorted(rows, row)]
        return _from_batch(batch, np.array([place]), [side], content, featuriser)[0]

    return lambda sides: Excerpts(columns, {r: excerpt(r, sides[r]) for r in sides}, left_out)


def _from_files(
    sides: Mapping[int, int], data: Dataset, settings: DataSettings, job: Job, kept: Sequence[str]
) -> Excerpts:
    source, rows = open_source(data, settings, job), np.array(sorted(sides), np.int64)
    if isinstance(source, ArrayFiles):
        return on_first_rank(lambda: _from_arrays(source, rows, data, settings), job.ranks)
    columns, left_out = on_first_rank(lambda: _columns(source, data, settings, kept), job.ranks)
    if not columns:
        return Excerpts(left_out=left_out)

    def of_batch(own: np.ndarray, batch: Batch, places: np.ndarray) -> list[Excerpt]:
        own_sides = [sides[row] for row in own.tolist()]
        return _from_batch(batch, places, own_sides, data.content, data.featuriser)

    found = chain.from_iterable(read_again(source, list(columns), rows, of_batch, job))
    return Excerpts(columns, dict(zip(rows.tolist(), found, strict=True)), left_out)


def open_source(data: Dataset, settings: DataSettings, job: Job) -> Table | ArrayFiles:
    """A collective: open the files of the rows again."""
    # The table of texts or images is still open, and knows whether its empty rows count.
    if data.content and isinstance(table := data.content[0].values.stored, Table):
        return table
    if data.table and data.table.partitions:  # a model may have asked for one that no setting names
        return data.table
    hints, opened = [name for name in (*settings.label_columns, settings.id) if name], []
    gather_or_raise(lambda: opened.append(open_data(settings, hints)), job.ranks)
    return opened[0]


def _columns(
    table: Table, data: Dataset, settings: DataSettings, kept: Sequence[str]
) -> tuple[dict[str, str], int]:
    """Return the columns to show with their kinds, content first, and how many find no room."""
    kinds: dict[str, str] = {one.name: one.modality.shown_as for one in data.content}
    if isinstance(table, FolderTable) and not table.metadata:  # its folder gives the class away
        return kinds, 0
    hidden = [*settings.label_columns, settings.truth, settings.id, *as_list(settings.ignore)]
    used = {column.name: column.kind for column in data.featuriser.table_columns}
    # A weak label would sway the answer to an audit row.
    hidden += [name for name in (data.votes.sources if data.votes else []) if name not in used]
    left_out = {find_name(name, table.names) for name in hidden}
    names = [
        name
        for name in table.names
        if name not in left_out
        and name not in kinds
        and used.get(name) != "vector"
        and (name in used or name not in table.unnamed)
    ]
    # Features are kept first. But among hundreds of numbers, it is any other column that tells.
    crowded = len(used) > MOST_COLUMNS
    names.sort(key=lambda name: (crowded and used.get(name) == "number", name not in used))
    names.sort(key=lambda name: name not in kept)
    probed = names[:_PROBED_COLUMNS]
    if doubted := [name for name in probed if name not in used]:
        start = next(table.pick(doubted, np.zeros(1, int)))[1].table
        probed = [name for name in probed if name in used or is_readable(start[name])]
    shown = set(probed[:MOST_COLUMNS])
    plain = {name: "plain" for name in table.names if name in shown}
    return kinds | plain, len(probed[MOST_COLUMNS:]) + len(names[_PROBED_COLUMNS:])


def _from_batch(
    batch: Batch,
    places: np.ndarray,
    sides: list[int],
    columns: Sequence[Content],
    featuriser: Featuriser,
) -> list[Excerpt]:
    found, content = [Excerpt() for _ in places], {one.name: one for one in columns}
    for name in batch.table.column_names:
        values = flat(batch.table[name]).take(places)
        if name in content:
            _add_content(found, content[name], values, batch.folder, sides, featuriser)
        else:
            for one, text in zip(found, as_text(values), strict=True):
                one.cells[name] = text
    return found


def _add_content(
    found: list[Excerpt],
    content: Content,
    values: pa.Array,
    folder: Path | None,
    sides: list[int],
    featuriser: Featuriser,
) -> None:
    """Give each excerpt its value of a column of content, both as written and as it is shown."""
    modality, name = content.modality, content.name
    shown = shown_cells(content, modality.cells(values, folder), sides, featuriser, _QUALITY)
    written = values if is_text(values.type) else modality.as_written(values)
    most = MOST_TEXT if modality.shown_as == "text" else MOST_CELL
    for one, text, display in zip(found, as_text(written, most), shown, strict=True):
        one.cells[name] = text
        if isinstance(display, str):
            one.texts[name] = tidy(display, most)
        elif modality.shown_as == "image":
            one.pictures[name] = display


def _from_arrays(
    files: ArrayFiles, rows: np.ndarray, data: Dataset, settings: DataSettings
) -> Excerpts:
    width = data.featuriser.input_width
    if width > MOST_ARRAY_COLUMNS:
        return Excerpts(left_out=width)
    matrix = feature_array(files, settings)
    if matrix.shape != (len(data), width):
        raise InputError(f"{files.origin} no longer has the shape that it had.")
    values = matrix[rows].toarray() if hasattr(matrix, "tocsr") else matrix[rows]
    names = numbered_names(width)
    excerpts = (Excerpt(dict(zip(names, map(str, one), strict=True))) for one in values)
    return Excerpts(dict.fromkeys(names, "plain"), dict(zip(rows.tolist(), excerpts, strict=True)))


def _neighbours(row: int, data: Dataset) -> str:
    """Name the nodes that a node with no features is joined to, by the heaviest edges first."""
    own = data.edges[row]
    shown = own.indices[np.argsort(-own.data, kind="stable")[:_NEIGHBOURS]]
    names = [printable(str(name), _LONGEST_NAME) for name in data.ids_of(shown).to_pylist()]
    return ", ".join(names) + f" and {own.nnz - _NEIGHBOURS:,} more" * (own.nnz > _NEIGHBOURS)


def _digits(sides: Mapping[int, int], data: Dataset) -> Excerpts:
    """Draw the demo's rows, which are pictures of 8 × 8 values, from 0 to 16."""
    from PIL import Image

    ink = data.features[np.array(list(sides))].reshape(-1, 8, 8) / 16
    images = map(Image.fromarray, (255 * (1 - ink)).astype(np.uint8))
    large = (image.resize((64, 64), Image.Resampling.NEAREST) for image in images)
    found = (Excerpt(pictures={"digit": thumbnail(image, 64, _QUALITY)}) for image in large)
    return Excerpts({"digit": "image"}, dict(zip(sides, found, strict=True)))
