"""Read label cells that have a structure: lists of tags, lists of 0 and 1, and JSON objects."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.data.formats import limits
from mdrl_scale.data.formats.cells import MISSING, flat, is_list, is_numeric
from mdrl_scale.data.formats.lists import NO_TAGS, printed_list
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.raw import RawLabels, raw_labels
from mdrl_scale.labels.reading.spellings import class_key

JOINT = "\x01"  # before each part of a cell that came apart already
YES_OR_NO = {"yes": 1, "y": 1, "t": 1, 1: 1, "no": 0, "n": 0, "f": 0, 0: 0, -1: -1}
NONE = {"none", "nil", "missing"}  # these may be tags
NO_LABEL = MISSING - NONE | {"unlabelled", "unlabeled"}

_OBJECT = re.compile(r"""\s*\[?\s*\{\s*("[^"]*"|'[^']*'|\d+)\s*:""")
_NESTED_LIST = re.compile(r"""\s*\[\s*[\[(]\s*[\d"']""")
_PLAIN_FLAGS = re.compile(r"(-1|[01](\.0)?)([;|,\s]+(-1|[01](\.0)?))+")
_BITS = re.compile(r"[01]{3,}")
_ENTRY = re.compile(r"(.+?)\s*(?::|=|->)\s*(\S+)")  # of a map, as Spark, DuckDB or YAML prints it
_Cell = str | list[str] | dict[str, str]  # plain text, tags, or the answer for each label


def raw_tags(cells: Any, origin: str, marker: Any = None, **facts: Any) -> RawLabels:
    """Read a column of tags, or a mapping of names to columns of yes and no.

    Cells that answer label by label, as `[0, 1]` and `{"art": 1}` do, become such columns.
    `marker` is the user's word for no label.
    """
    if isinstance(cells, Mapping):
        texts = [_as_text(one, origin).fill_null("") for one in cells.values()]
        joined = pc.binary_join_element_wise("", *texts, JOINT)
        joined = pc.if_else(pc.match_substring_regex(joined, r"^[\x01\s]*$"), None, joined)
        return replace(raw_labels(joined, origin, False, **facts), columns=list(cells))
    given = raw_labels(_as_cells(cells, origin), origin, False, **facts)
    parsed = _parsed(given, marker)
    if any(isinstance(cell, dict) for cell in parsed):
        return _as_columns(given, parsed, marker)
    # Label Studio writes a single choice bare, and several as an object.
    if not any(_OBJECT.match(str(value)) for value in given.values):
        return given
    tags = [[cell] if isinstance(cell, str) else cell for cell in parsed]
    return _rewritten(given, [_joined(list(one)) for one in tags])


def raw_classes(cells: Any, origin: str, **facts: Any) -> RawLabels:
    """Read one class a row. A list or an object that names one is that class, and `[]` is none."""
    is_nested = not isinstance(cells, np.ndarray) and pa.types.is_nested(cells.type)
    given = raw_labels(_as_cells(cells, origin) if is_nested else cells, origin, **facts)
    if not is_nested and not _holds_structures(given.values):
        return given
    named = [_tags_of(cell) for cell in _parsed(given, None)]
    if not (several := [place for place, tags in enumerate(named) if len(tags) > 1]):
        is_number = is_nested and is_list(cells.type) and is_numeric(cells.type.value_type)
        classes = _rewritten(given, [tags[0] if tags else None for tags in named])
        return replace(classes, from_text=given.from_text or is_number)
    if is_nested or any(_OBJECT.match(str(value)) for value in given.values):
        raise InputError(
            f"Unknown label type: {given.where_is(several[0])} has several labels, "
            f"{json.dumps(named[several[0]], ensure_ascii=False)[:100]}. Keep one, or set "
            "data.target=multilabel."
        )
    return given


def as_json(values: Sequence[Any]) -> pa.Array:
    """Return Python's cells as text, with lists, sets and mappings as JSON."""

    def plain(value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return sorted(value, key=str)
        return value.tolist() if hasattr(value, "tolist") else str(value)

    def text(value: Any) -> str | None:
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, Mapping):
            value = {str(name): answer for name, answer in value.items()}
        elif not isinstance(value, list | tuple | set | frozenset | np.ndarray):
            return None if str(value) in ("nan", "<NA>") else str(value)
        return json.dumps(value, ensure_ascii=False, default=plain)

    return pa.array(map(text, values), pa.string())


def _as_cells(cells: Any, origin: str) -> Any:
    """Return a nested Arrow column as text, and any other as it is."""
    if isinstance(cells, np.ndarray) or not pa.types.is_nested((cells := flat(cells)).type):
        return cells
    if not is_list(cells.type) or pa.types.is_nested(cells.type.value_type):
        values = cells.to_pylist()
        is_map = pa.types.is_map(cells.type)
        return as_json([dict(one) if is_map and one is not None else one for one in values])
    lists = pa.LargeListArray.from_arrays(
        np.cumsum([0, *np.asarray(pc.list_value_length(cells).fill_null(0))]),
        _as_text(cells.flatten(), origin).fill_null(""),
    )
    joined = pc.binary_join_element_wise("", pc.binary_join(lists, JOINT), JOINT)
    return pc.if_else(cells.is_null(), None, pc.if_else(pc.equal(joined, JOINT), NO_TAGS, joined))


def _holds_structures(values: Sequence[Any]) -> bool:
    """Tell printed lists and objects from classes such as `[UNK]`, or the bin `(0, 5]`."""
    texts = [value.strip() for value in values if isinstance(value, str)]
    lists = [re.fullmatch(r"""(?s)\[\s*(["'].*["']|[\d\s,.]*)\s*\]""", text) for text in texts]
    quoted = any(found and found[1][:1] in ('"', "'") for found in lists)
    is_deep = any(_OBJECT.match(text) or _NESTED_LIST.match(text) for text in texts)
    return quoted or is_deep or (bool(texts) and all(lists))


def _parsed(given: RawLabels, marker: Any) -> list[_Cell]:
    """Return what each distinct cell holds."""
    cells: list[_Cell] = []
    for place, value in enumerate(given.values):
        try:
            cells.append(_cell(str(value)))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise InputError(
                f"{given.where_is(place)}: {str(value)[:100]!r} is no list of labels. Give their "
                'names, as in ["art", "law"], or an answer for each, as in {"art": 1, "law": 0}.'
            ) from None
    return _with_flags(given, cells, marker)


def _cell(text: str) -> _Cell:
    if text.startswith(JOINT):
        return text.split(JOINT)[1:]
    if not (_OBJECT.match(text) or _NESTED_LIST.match(text)):
        if not (items := printed_list(text)):
            return text if items is None else items
        entries = [_ENTRY.fullmatch(item) for item in items if text.lstrip()[0] == "{"]
        answers = {one[1]: one[2] for one in entries if one and _is_flag(one[2])}
        return answers if len(answers) == len(items) else items
    try:
        return _unwrapped(json.loads(text))
    except json.JSONDecodeError:  # as pandas saves a dict; only literals are read, and nothing runs
        return _unwrapped(ast.literal_eval(text.strip()))


def _unwrapped(value: Any) -> list[str] | dict[str, str]:
    """Return the tags or the answers in a JSON value. An object of one entry only wraps them."""
    if isinstance(value, list | tuple):
        inner = [_unwrapped(item) for item in value if item is not None]
        if any(isinstance(one, dict | list | tuple) for one in value) and not all(
            isinstance(item, dict) and isinstance(tags, list)
            for item, tags in zip(value, inner, strict=False)
        ):
            raise ValueError("spans or boxes")
        return [tag for tags in inner for tag in tags]
    if not isinstance(value, dict):
        return [str(value)]
    entries = [entry for entry in value.values() if entry is not None]
    if len(entries) == 1 and not isinstance(entries[0], int | float):
        (entry,) = entries
        if not isinstance(entry, str) or not _is_flag(entry):
            return _unwrapped(entry)
    if any(isinstance(entry, dict | list | tuple) for entry in entries):
        raise ValueError("several questions")
    return {str(name): "" if answer is None else str(answer) for name, answer in value.items()}


def _with_flags(given: RawLabels, cells: list[_Cell], marker: Any) -> list[_Cell]:
    """Turn lists of 0 and 1 into answers, for labels that are named by their place."""
    texts = [cell.strip() for cell in cells if isinstance(cell, str)]
    texts = [text for text in texts if not _is_marker(text, marker)]
    are_bits = all(map(_BITS.fullmatch, texts)) and any(text[0] == "0" for text in texts)

    def items(cell: _Cell) -> list[str]:
        if not isinstance(cell, str):
            return cell if isinstance(cell, list) else []
        if are_bits and _BITS.fullmatch(cell.strip()):
            return list(cell.strip())
        return re.split(r"[;|,\s]+", cell.strip()) if _PLAIN_FLAGS.fullmatch(cell.strip()) else []

    lists = {place: found for place, cell in enumerate(cells) if (found := items(cell))}
    flags = [one for one in lists.values() if len(one) > 1 and all(map(_is_flag, one))]
    # A tag is not named twice. Without a repeat, 0;1 and 1;0 are the tags 0 and 1.
    repeats = any(len(set(one)) < len(one) for one in flags)
    alike = len(flags) == len(lists) > 1 and len(set(map(len, flags))) == 1 and not texts
    if not (alike or (repeats and 2 * len(flags) > len(lists))):
        return cells
    lengths = [len(one) for one in lists.values()]
    width = max(set(lengths), key=lengths.count)
    for place, cell in enumerate(cells):
        if len(lists.get(place, ())) == width:
            cells[place] = {str(number): flag for number, flag in enumerate(lists[place])}
        elif cell and not (isinstance(cell, str) and _is_marker(cell, marker)):
            raise InputError(
                f"{given.where_is(place)}: the other cells are lists of {width} values, a yes or "
                "no for each label, and this is not. Give it as many, or leave it empty."
            )
    return cells


@lru_cache(1 << 10)
def _is_flag(text: str) -> bool:
    """Tell whether it could answer for one label. A probability does, so that it is refused."""
    word = class_key(text, True)
    is_unknown = word in ("", "nan", "null", "none")
    return is_unknown or word in ("yes", "no") or (not isinstance(word, str) and -1 <= word <= 1)


def _is_marker(text: str, marker: Any) -> bool:
    key = class_key(text, True)
    return key in NO_LABEL or key in (-1, class_key(marker, True))


def _as_columns(given: RawLabels, cells: list[_Cell], marker: Any) -> RawLabels:
    """Return the cells as if a column of yes and no held each label."""
    answers = {answer for cell in cells if isinstance(cell, dict) for answer in cell.values()}
    # Objects that never say no are sets of tags. In others, as in spaCy's, the rest is unknown.
    rest = "0" if all(YES_OR_NO.get(class_key(answer, True)) == 1 for answer in answers) else ""

    def said(cell: _Cell) -> tuple[dict[str, str], str]:
        if isinstance(cell, dict):
            return cell, rest
        if isinstance(cell, str) and _is_marker(cell, marker):
            return {}, ""
        if not cell:
            return {}, "" if marker == NO_TAGS else rest
        return dict.fromkeys([cell] if isinstance(cell, str) else cell, "1"), "0"

    lines = list(map(said, cells))
    names = list(dict.fromkeys(name for own, _ in lines for name in own))
    check_labels(len(names), given.origin)
    rows = ([own.get(name, other) for name in names] for own, other in lines)
    values = [_joined(row) if any(row) else None for row in rows]
    return replace(_rewritten(given, values), columns=names)


def check_labels(count: int, origin: str) -> None:
    if count > limits.MOST_LABELS:
        raise InputError(
            f"{origin} has {count:,} different labels, and the limit is "
            f"{limits.MOST_LABELS:,}. Is it free text? If not, leave out the rarest."
        )


def _tags_of(cell: _Cell) -> list[str]:
    """Return the labels that a cell gives. An answer that is neither yes nor no counts as one."""
    if isinstance(cell, dict):
        words = {name: class_key(answer, True) for name, answer in cell.items()}
        said = {name: word for name, word in words.items() if word not in MISSING}
        return [name for name, word in said.items() if YES_OR_NO.get(word, 1) == 1]
    return [cell] if isinstance(cell, str) else [*dict.fromkeys(filter(str.strip, cell))]


def _rewritten(given: RawLabels, values: list[str | None]) -> RawLabels:
    """Return `given` with another text, or a blank, in place of each distinct value."""
    new = raw_labels(pa.array(values, pa.string()), given.origin, False)
    return replace(given, values=new.values, index=np.append(new.index, -1)[given.index])


def _joined(parts: list[str]) -> str:
    return "".join(JOINT + part for part in parts) or NO_TAGS


def _as_text(cells: Any, origin: str) -> pa.Array:
    try:
        column = cells if hasattr(cells, "type") else pa.array(cells, from_pandas=True)
        return flat(column).cast(pa.string())
    except pa.ArrowException:
        raise InputError(
            f"Unknown label type: {origin} must hold plain words or numbers."
        ) from None
