"""Find the columns of content in a table's files."""

from collections.abc import Callable, Collection

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.content.column import Values
from mdrl_scale.data.content.modality import MODALITIES, SAMPLE, candidates, guess
from mdrl_scale.data.featuriser import Featuriser
from mdrl_scale.data.formats.names import find_name, require_name
from mdrl_scale.data.formats.references import is_found
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.errors import InputError
from mdrl_scale.text import as_list


def named_values(table: Table, settings: DataSettings, label: str | None) -> list[Values]:
    """Return the columns that settings such as `data.text` name."""
    found: dict[str, Values] = {}
    for kind, modality in MODALITIES.items():
        for wanted in as_list(modality.named(settings)):
            name = require_name(wanted, table.names, f"data.{kind}", table.origin)
            if name == label or name in found:
                raise InputError(
                    f"data.{kind}: the column {name!r} is named twice, as the label or as content. "
                    "Name it once."
                )
            found[name] = Values(name, kind, table)
    return list(found.values())


def guessed_values(
    table: Table, settings: DataSettings, taken: Collection[str], is_last_resort: bool
) -> list[Values]:
    """Return the columns, other than those `taken`, that one of the `candidates` recognises."""
    if not (among := candidates(is_last_resort)):
        return []
    unwanted = as_list(settings.ignore) + ([] if is_last_resort else as_list(settings.categorical))
    left_out = {*taken, *(find_name(name, table.names) for name in unwanted)}
    wanted = [find_name(name, table.names) for name in as_list(settings.features)] or table.names
    names = [name for name in wanted if name and name not in left_out]
    first = next(table.batches(names, names)).table if names else {}
    own_id, found = find_name(settings.id, names), []
    for name in names:
        modality = guess(first[name][:SAMPLE].to_pylist(), among)
        if modality and (modality.in_files or name != own_id):  # a path may serve as the id too
            found.append(Values(name, modality.name, table))
    return by_modality(found)


def by_modality(columns: list[Values]) -> list[Values]:
    """Sort columns as their modalities are registered, which is the order of their features."""
    return sorted(columns, key=lambda one: list(MODALITIES).index(one.kind))


def path_categories(featuriser: Featuriser, column: Callable[[str, str], Values]) -> list[Values]:
    """Return the columns that were read as categories, but hold the paths of files.

    Names repeat where each split has its own 0.png, or an image has several rows. `column` makes
    a column from its name and kind.
    """
    among, found = [one for one in MODALITIES.values() if one.in_files], []
    for fitted in featuriser.table_columns:
        if fitted.kind == "category" and (modality := guess(fitted.categories, among)):
            values = column(fitted.name, modality.name)
            cells = next(values.cells())
            if any(map(is_found, cells)):
                found.append(values)
    return found
