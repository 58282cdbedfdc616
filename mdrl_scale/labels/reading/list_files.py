"""Read the list of classes from `data.classes`, or from what a Python program gives."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats import memory
from mdrl_scale.data.formats.chunks import TextFile
from mdrl_scale.data.formats.files import LineError, ending, find_files, format_of
from mdrl_scale.data.formats.lists import separator_of, split_tags
from mdrl_scale.data.formats.names import first_name
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.listed import Entry, Listed
from mdrl_scale.text import listed

_NAMES = (
    *("name", "names", "class", "classes", "class_name", "class name", "label", "labels"),
    *("tag", "tags", "category", "categories", "intent", "topic"),
)
_DESCRIPTIONS = ("description", "descriptions", "desc", "definition", "meaning")
_FORMER = ("former", "former_names", "former names", "former_name", "former name", "formerly")
_LAYOUT = (
    "Give one name a line, or a table with the column `name`, and perhaps `description` and "
    "`former`."
)
_RAGGED = (
    "Give each line one cell for each name in the header, even an empty one. Put a cell that holds "
    'a comma or a semicolon in quotes, as in lost_card,"Lost, or stolen".'
)


def read_list(classes: Any, settings: DataSettings, *, in_python: bool = False) -> Listed | None:
    """Read a file, a sequence of names, a mapping of names to descriptions, or a data frame."""
    if classes is None:
        return None
    origin = "`classes`" if in_python else "data.classes"
    is_file = isinstance(classes, str | os.PathLike)
    if is_file:
        path = _find(os.fspath(classes), origin)
        entries, origin = _of_file(path, settings), str(path)
    else:
        entries = _of_value(classes, origin, settings.label_columns)
    from_text = is_file or not in_python
    return Listed(entries, origin, merge=settings.merge_spellings, from_text=from_text)


def _find(name: str, setting: str) -> Path:
    try:
        paths = find_files(name, setting)
    except InputError as error:
        way_out = " To name the classes here, give a list, as in [cat,dog]." * ("." not in name)
        raise InputError(f"{error}{way_out}") from None
    if len(paths) > 1:
        raise InputError(f"{setting}: {name} stands for {len(paths):,} files. Name one.")
    return paths[0]


def _of_file(path: Path, settings: DataSettings) -> list[Entry]:
    kind, origin, encoding = format_of(path), str(path), settings.encoding
    if ending(path) in ("yaml", "yml", "toml"):
        raise InputError(f"{path} has a format that is not read. {_LAYOUT}")
    if kind == "json":
        whole = None
        with suppress(json.JSONDecodeError):  # as JSON Lines are, which the table's reader takes
            whole = json.loads(TextFile(path, encoding).whole())
        if isinstance(whole, dict | list):
            return _of_value(whole, origin, settings.label_columns)
    hints = [*_NAMES, *settings.label_columns, *_DESCRIPTIONS]
    try:
        if ending(path) == "txt":
            columns = _plain_columns(path, encoding, hints)
        else:
            columns = _table_columns(path, encoding, hints)
    except LineError as error:  # the usual advice is for the settings of `data.path`
        if "ragged" not in str(error):
            raise
        fault = f"line {error.args[1]} and others differ in their number of cells"
        raise InputError(f"{path}: {fault}. {_RAGGED}") from None
    if len(columns) == 1:
        (names,) = columns.values()
        columns = {"name": [one for one in names if not str(one).startswith("# ")]}
    return _of_columns(columns, origin, settings.label_columns)


def _plain_columns(path: Path, encoding: str | None, hints: list[str]) -> dict[str, list[Any]]:
    """Read a `.txt`. Unless it has a header of several columns, each whole line is a name."""
    lines = (line.strip() for line in TextFile(path, encoding).whole().decode().splitlines())
    names = [line for line in lines if line and not line.startswith("# ")]
    headings = [cell.strip(' "') for first in names[:1] for cell in re.split("[,;|\t]", first)]
    has_header = first_name(hints, headings) is not None
    if (has_header and len(headings) > 1) or any("\t" in name for name in names):
        return _table_columns(path, encoding, hints)
    return {"name": names[has_header:]}


def _table_columns(path: Path, encoding: str | None, hints: list[str]) -> dict[str, list[Any]]:
    try:
        table = Table([path], DataSettings(encoding=encoding), hints)
    except InputError as error:
        raise InputError(f"{error} {_LAYOUT}") from None
    is_headed = format_of(path) not in ("text", "xlsx") or first_name(hints, table.names)
    if not is_headed:
        table = Table([path], DataSettings(encoding=encoding, header=0))
        if len(table.names) > 1:
            raise InputError(f"{path} has several columns, and none is headed `name`. {_LAYOUT}")
    columns = {name: cells.to_pylist() for name, cells in table.read(table.names).items()}
    # With one bare comma in each description, the names would pass for R's row names.
    row_names = columns[table.names[0]] if table.names[0] in table.unnamed else []
    if table.untyped and not all(str(cell).isdigit() for cell in row_names):
        raise InputError(f"{path} has more cells a line than its header has names. {_RAGGED}")
    return {name: cells for name, cells in columns.items() if name not in table.unnamed}


def _of_value(value: Any, origin: str, headings: Sequence[str]) -> list[Entry]:
    columns: dict[str, list[Any]]
    if hasattr(value, "iloc") and value.ndim == 1 and value.index.inferred_type == "string":
        value = value.to_dict()  # descriptions, indexed by name
    if isinstance(value, Mapping):
        columns = {"name": list(value), "description": list(value.values())}
    elif memory.has_named_columns(value):
        columns = memory.as_input(value).to_pydict()
    elif isinstance(value, Iterable):
        items = value.to_pylist() if hasattr(value, "to_pylist") else list(value)
        columns = {"name": items}
        if items and all(isinstance(item, Mapping) for item in items):
            keys = dict.fromkeys(key for item in items for key in item)
            columns = {str(key): [item.get(key) for item in items] for key in keys}
    else:
        raise InputError(
            f"{origin} must be a list of names, a dict of names and descriptions, or the path of "
            f"a file, not {value!r}."
        )
    return _of_columns(columns, origin, headings)


def _of_columns(
    columns: dict[str, list[Any]], origin: str, headings: Sequence[str] = ()
) -> list[Entry]:
    """Return an entry for each line that is not blank. `headings` may stand for `name`."""
    described, renamed = (first_name(wanted, list(columns)) for wanted in (_DESCRIPTIONS, _FORMER))
    rest = [name for name in columns if name not in (described, renamed)]
    named = rest[0] if len(rest) == 1 else first_name([*_NAMES, *headings], rest)
    if named is None:
        raise InputError(f"{origin} has the columns {listed(list(columns))}. {_LAYOUT}")
    blanks = [None] * len(columns[named])
    descriptions, former = (columns.get(name or "", blanks) for name in (described, renamed))
    separator = separator_of([cell for cell in former if isinstance(cell, str)])
    entries = []
    for cell, text, earlier in zip(columns[named], descriptions, former, strict=True):
        name, description = _single(cell, origin), _single(text, origin)
        if name is None and description is not None:
            raise InputError(f"{origin}: the description {description!r:.60} has no name.")
        if not isinstance(description, str | None):
            raise InputError(f"{origin}: the description of {name!r} is {text!r}. Give a text.")
        parts = split_tags(earlier, separator) if isinstance(earlier, str) else earlier
        names = [_single(one, origin) for one in np.array(parts, object, ndmin=1)]
        if name is not None:
            entries.append(Entry(name, description or "", [n for n in names if n is not None]))
    return entries


def _single(cell: Any, origin: str) -> Any:
    """Return a cell as a plain text or number, or None if it is blank."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, str):
        return cell.strip() or None
    if not isinstance(cell, int | float | None):
        raise InputError(f"{origin}: {cell!r:.60} is neither a text nor a number. {_LAYOUT}")
    return cell if cell == cell else None
