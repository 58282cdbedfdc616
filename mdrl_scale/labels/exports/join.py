"""Find the rows that a label file means by their content. Tools number rows in their own way."""

import re
from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass, replace
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from mdrl_scale.data.formats.cells import flat, is_text
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.data.formats.names import find_name, first_name
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.errors import InputError
from mdrl_scale.labels.exports.table import ExportTable
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.labels.reading.slips import shared_start
from mdrl_scale.labels.reviews.cell_hashes import FINE, cell_hashes, is_hashable, joined
from mdrl_scale.labels.reviews.following import Follower
from mdrl_scale.labels.reviews.row_content import RowContent

_TEXT_NAMES = ("text", "data.text", "data")
_IMAGE_NAMES = ("filename", "path", "meta.file", "data.image", "image")
_ALIKE = 0.2  # of the edited texts, at most, come to look like another row's
_UPLOADED = re.compile(r"/upload/(?:\d+/)?[0-9a-f]{8}-")  # what Label Studio puts before a name


@dataclass(frozen=True)
class Matches:
    """The rows of the data that have each line's content, in rising order."""

    rows: list[list[int]]
    by_name: bool = False  # of an image's file, so two such rows are not the same example

    def agree(self, claimed: np.ndarray) -> np.ndarray:
        """Return a mask of the lines whose `claimed` row has their content."""
        pairs = zip(claimed.tolist(), self.rows, strict=True)
        return np.array([bool(rows) and rows[bisect(rows, row) - 1] == row for row, rows in pairs])

    @property
    def lost(self) -> list[int]:
        """The lines whose row is absent, or cannot be told from another."""
        most = 1 if self.by_name else np.inf
        return [line for line, rows in enumerate(self.rows) if not 0 < len(rows) <= most]

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return lines and their rows. Copies take their lines in order, and then the last one."""
        lines: dict[int, list[int]] = defaultdict(list)
        for line, rows in enumerate(self.rows):
            lines[rows[0]].append(line)
        found = []
        for own in lines.values():
            rows = self.rows[own[0]]
            own = own[-len(rows) :]
            found += [(own[min(place, len(own) - 1)], row) for place, row in enumerate(rows)]
        both = np.array(found, np.int64).reshape(-1, 2)
        return both[:, 0], both[:, 1]


def by_content(
    table: Table,
    given: RawLabels,
    ids: pa.Array | None,
    id_name: str | None,
    index: RowIndex,
    follower: Follower | None,
) -> RawLabels | None:
    """Return the labels on the rows that have their content, or None if ids or order will do.

    `ids` are those of the file's lines, and `id_name` is `data.id`.
    """
    has_own_ids = ids is not None and index.ids is not None
    if follower is None or (has_own_ids and find_name(id_name, table.names) not in (None, "id")):
        return None  # no tool makes up ids under another name
    used = given.filled
    if (matches := _matches(table, used, follower.content)) is None:
        return None
    is_export = isinstance(table, ExportTable) and table.has_tool_ids
    agreeing = int(matches.agree(used if ids is None else index.match(ids.take(used))).sum())
    found = sum(map(bool, matches.rows))
    # Where ids or order fit the content that is found, the other rows were only edited.
    is_placed = ids is not None or len(given.index) == index.count or not found
    is_edited = not is_export and is_placed and found - agreeing <= _ALIKE * (len(used) - found)
    if is_edited or (has_own_ids and 2 * agreeing > found):
        return None
    if lost := matches.lost:
        fault = "several rows" if matches.rows[lost[0]] else "no row"
        others = f", nor is it clear for {len(lost) - 1:,} more" if lost[1:] else ""
        raise InputError(
            f"{table.place(int(used[lost[0]]))}: its content matches {fault} of {index.origin}, "
            f"so it is not clear which row is meant{others}. Delete those lines, or give both "
            "files a column of ids, such as 'key', and name it in data.id."
        )
    lines, rows = matches.pairs()
    follower.notes.append(f"Found the rows of {table.origin} by their content.")
    return replace(
        given,
        index=given.index[used[lines]],
        rows=rows,
        place=lambda entry: table.place(int(used[lines[entry]])),
    )


def _matches(table: Table, lines: np.ndarray, content: RowContent) -> Matches | None:
    """Return the rows of those `lines`, or None if the file lacks what tells the rows apart.

    That is the data's texts. In a tool's export it may also be its images, or all its features.
    """
    source, is_export = content.source, isinstance(table, ExportTable)
    if not isinstance(source, Table):
        return None
    texts = [one.name for one in content.content if one.kind == "text"]
    images = [one.name for one in content.content if one.kind == "image"]
    if is_export and images:
        return _of_images(table, lines, source, images[0])
    names = content.features if is_export else texts
    found = {name: first_name([name, f"data.{name}"], table.names) for name in names}
    if len(texts) == 1:
        found[texts[0]] = found[texts[0]] or first_name(_TEXT_NAMES, table.names)
    pairs = {name: other for name, other in found.items() if other}
    if not pairs or not pairs.keys() >= set(texts or names):
        return None
    days = [content.day_first(name) for name in pairs]
    wanted, hashes = _hashes(table, [*pairs.values()], days), _hashes(source, [*pairs], days)
    if wanted is None or hashes is None:
        return None
    rows: dict[int, list[int]] = defaultdict(list)
    sought = wanted[lines]
    if not is_export:  # a text that was left out does not mean the rows that have none
        sought = sought[sought != joined([cell_hashes(pa.nulls(1), FINE)[0]] * len(pairs))]
    for row in np.flatnonzero(np.isin(hashes, sought)).tolist():
        rows[int(hashes[row])].append(row)
    return Matches([rows[key] for key in wanted[lines].tolist()])


def _hashes(table: Table, names: list[str], day_first: list[bool]) -> np.ndarray | None:
    """Return a hash of each row's cells that another format, case or spacing leaves as it is."""
    parts, distinct = [], list(dict.fromkeys(names))
    for batch in table.batches(distinct, distinct):
        columns = [flat(batch.table[name]) for name in names]
        if not any(is_hashable(column.type) for column in columns):
            return None
        pairs = zip(columns, day_first, strict=True)
        parts.append(joined(cell_hashes(cells, FINE, days)[0] for cells, days in pairs))
    return np.concatenate(parts)


def _of_images(table: Table, lines: np.ndarray, source: Table, column: str) -> Matches | None:
    """Match the files' names, and where those repeat, as many of their folders as agree."""
    name = first_name([*_IMAGE_NAMES, column, f"data.{column}"], table.names)
    if name is None:
        return None
    if not is_text(next(source.batches([column], [column])).table[0].type):
        column = source.names[0]  # in a folder, a row's id is its path
    known: dict[str, list[tuple[int, list[str]]]] = defaultdict(list)
    for row, path in enumerate(_paths(source, column)):
        known[path[0]].append((row, path))

    def rows(path: list[str]) -> list[int]:
        depths = {row: shared_start(path, own) for row, own in known[path[0]]}
        return [row for row in depths if depths[row] == max(depths.values())]

    paths = _paths(table, name)
    return Matches([rows(paths[line]) for line in lines], by_name=True)


def _paths(table: Table, name: str) -> list[list[str]]:
    """Return the parts of each path, the file's name first."""
    cells = table.read([name])[name].to_pylist()
    texts = (_UPLOADED.sub("/", unquote(str(cell))).replace(" ", "_") for cell in cells)
    return [re.split(r"[/\\]|\?d=", text)[::-1] for text in texts]
