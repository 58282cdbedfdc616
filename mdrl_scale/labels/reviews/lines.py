"""Read what a file of answers says of its rows: their fingerprints, or else their content."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.data.formats.cells import flat, is_text, matches
from mdrl_scale.data.formats.escaping import unescaped
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.data.formats.names import first_name
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.labels.reviews.cell_hashes import FINE, cell_hashes
from mdrl_scale.labels.reviews.fingerprints import Fingerprint
from mdrl_scale.labels.reviews.row_content import SHOWN_CHARACTERS, Part, RowContent, shortened
from mdrl_scale.text import folded

FINGERPRINT = "fingerprint"
_OWN_COLUMNS = ("id", "reason", "label", "suggested", "current", "confidence", "score", "group")
_ALTERED = r"\\x[0-9a-f]{2}|\\u[0-9a-f]{4}|…$"  # a control code that is spelt out, or a cut


def is_review(table: Table) -> bool:
    """Tell whether a label file began as `review.csv`, or was saved from `review.html`."""
    return tuple(map(folded, table.names[:3])) == _OWN_COLUMNS[:3]


def fingerprint_column(table: Table) -> str | None:
    return first_name([f"{FINGERPRINT} (review)", FINGERPRINT], table.names)


def written_fingerprints(table: Table, ids: pa.Array) -> list[Fingerprint | None]:
    """Return each line's fingerprint. One whose id was changed by hand no longer counts."""
    if not (name := fingerprint_column(table)):
        return []
    prints = map(Fingerprint.from_cell, table.read([name])[name].to_pylist())
    lines = zip(prints, _numbers(ids), strict=True)
    return [one if one and one.row == row else None for one, row in lines]


def shown_fingerprints(
    table: Table, ids: pa.Array, content: RowContent
) -> list[Fingerprint | None]:
    """Make fingerprints from the content that a review shows, for a file that has none."""
    columns, features = _shown_columns(table, content), set(content.features)
    if features.isdisjoint(columns):
        return []
    cells, rows = table.read(list(dict.fromkeys(columns.values()))), _numbers(ids)
    usable, hashes = rows >= 0, {}
    for name, shown in columns.items():
        if is_text((column := flat(cells[shown])).type):
            column = pc.utf8_slice_codeunits(unescaped(column), 0, SHOWN_CHARACTERS)
            usable &= ~matches(column, _ALTERED)
        hashes[name] = shortened(cell_hashes(column, FINE, content.day_first(name))[0]).tolist()
    told_apart = len(set(zip(*hashes.values(), strict=True)))
    if features.difference(columns) and 2 * told_apart <= len(rows):
        return []  # what differs between the rows is in columns that are not shown
    tags = {name: Part((name,)).tag for name in columns}

    def of(line: int) -> Fingerprint:
        parts = [
            {tags[name]: hashes[name][line] for name in columns if (name in features) == learnt}
            for learnt in (True, False)
        ]
        return Fingerprint(int(rows[line]), features=parts[0], others=parts[1])

    return [of(line) if usable[line] else None for line in range(len(rows))]


def heading(name: str) -> str:
    """Spell a column's name as a review does, with nothing that could pass for a delimiter."""
    return re.sub(r"[\s;|]+", " ", name).strip()


def _shown_columns(table: Table, content: RowContent) -> dict[str, str]:
    """Map the data's columns to those of the review that show them."""
    ours = (*_OWN_COLUMNS, "draw")
    shown = {folded(name): name for name in table.names if folded(name) not in ours}
    headings = {name: folded(heading(name)) for name in content.names if name not in content.labels}
    spelt = list(headings.values())
    return {
        name: found
        for name, plain in headings.items()
        if (found := shown.get(f"{plain} (data)") or shown.get(plain)) and spelt.count(plain) == 1
    }


def _numbers(ids: pa.Array) -> np.ndarray:
    return RowIndex("a review", np.iinfo(np.int64).max).match(ids)
