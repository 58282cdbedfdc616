"""The text and image columns of a table's files."""

import os
from collections.abc import Callable, Collection
from dataclasses import replace

from mdrl_scale.backbone.cells import FileSpan
from mdrl_scale.config.backbone import KINDS
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.content.column import Values
from mdrl_scale.data.content.guess import guess_kind
from mdrl_scale.data.formats.names import find_name, require_name
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.errors import InputError
from mdrl_scale.text import as_list

_SAMPLE = 200


def named_values(table: Table, settings: DataSettings, label: str | None = None) -> list[Values]:
    """The columns of `data.text`, then those of `data.image`."""
    found: dict[str, Values] = {}
    for kind in KINDS:
        for wanted in as_list(getattr(settings, kind)):
            name = require_name(wanted, table.names, f"data.{kind}", table.origin)
            if name == label or name in found:
                raise InputError(
                    f"data.{kind}: the column {name!r} is named twice, as the label or as content. "
                    "Name it once."
                )
            found[name] = Values(name, kind, table)
    return list(found.values())


def path_categories(featuriser: object, values: Callable[[str], Values]) -> list[str]:
    """Return the columns that were read as categories, but hold the paths of image files.

    Names repeat where each split has its own 0.png, or an image has several rows.
    """
    found = []
    for column in getattr(featuriser, "columns", None) or ():
        if column.kind == "category" and guess_kind(column.categories) == "image":
            cells = next(values(column.name).cells())
            if any(isinstance(one, FileSpan) and os.path.isfile(one.path) for one in cells):
                found.append(column.name)
    return found


def with_guessed(table: Table, settings: DataSettings, labels: Collection[str]) -> DataSettings:
    """With `data.text` and `data.image` naming the columns that look so."""
    left_out = {*labels, *(find_name(name, table.names) for name in as_list(settings.ignore))}
    wanted = [find_name(name, table.names) for name in as_list(settings.features)] or table.names
    names = [name for name in wanted if name and name not in left_out]
    first = next(table.batches(names, names)).table if names else {}
    kinds = {name: guess_kind(first[name][:_SAMPLE].to_pylist()) for name in names}
    if own_id := find_name(settings.id, names):  # it may well be an image's path, but is no text
        kinds[own_id] = "image" if kinds[own_id] == "image" else None
    text, image = ([name for name in names if kinds[name] == kind] or None for kind in KINDS)
    return replace(settings, text=text, image=image)
