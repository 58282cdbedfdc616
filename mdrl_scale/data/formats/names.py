"""Find a column by the name that the user typed."""

import difflib
import fnmatch
import glob
from collections.abc import Iterable, Sequence

from mdrl_scale.config.data import DataSettings
from mdrl_scale.errors import InputError
from mdrl_scale.text import as_list, folded, listed


def find_name(wanted: str | None, names: Sequence[str]) -> str | None:
    """Return the name that equals `wanted`, if need be ignoring case and spacing, or else None."""
    if wanted is None or wanted in names:
        return wanted
    alike = [name for name in names if folded(name) == folded(wanted)]
    if not alike and wanted.removesuffix(".values") in names:
        return wanted.removesuffix(".values")  # the released name of a Spark vector in JSON
    if len(alike) > 1:
        raise InputError(f"{wanted!r} could be any of {listed(alike)}. Spell it as in the file.")
    return alike[0] if alike else None


def first_name(wanted: Iterable[str | None], names: Sequence[str]) -> str | None:
    """Return the first of the `wanted` names that `find_name` finds."""
    return next(filter(None, (find_name(name, names) for name in wanted)), None)


def require_name(wanted: str, names: Sequence[str], setting: str, origin: object) -> str:
    """Return what `find_name` finds, or refuse the `setting` and suggest a name."""
    name = find_name(wanted, names)
    if name is None:
        close = difflib.get_close_matches(wanted, names, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {listed(names)}."
        raise InputError(f"{setting}: {origin} has no column {wanted!r}. {hint}")
    return name


def find_names(wanted: str, names: Sequence[str]) -> list[str]:
    """Return the name that `find_name` finds, or else all that match `wanted` as a glob."""
    if name := find_name(wanted, names):
        return [name]
    return [name for name in names if fnmatch.fnmatchcase(folded(name), folded(wanted))]


def require_names(
    wanted: Iterable[str], names: Sequence[str], setting: str, origin: object
) -> list[str]:
    """Return, once each, the names that `find_names` finds. Refuse one that finds nothing."""
    found = []
    for one in wanted:
        found += find_names(one, names) or [require_name(one, names, setting, origin)]
    return list(dict.fromkeys(found))


def weak_columns(settings: DataSettings, names: Sequence[str]) -> list[str]:
    """Return the columns of `data.weak` among the `names`. A glob skips those of other roles."""
    roles = [*settings.label_columns, settings.id, settings.truth, settings.group]
    roles += [*as_list(settings.text), *as_list(settings.image), *as_list(settings.ignore)]
    taken = {find_name(role, names) for role in roles} if settings.weak else set()
    found = (
        name
        for one in as_list(settings.weak)
        for name in find_names(one, names)
        if name not in taken or name == one or not glob.has_magic(one)
    )
    return list(dict.fromkeys(found))


def holds_labels(settings: DataSettings, name: str) -> bool:
    """Tell whether the settings name this column for labels, true or weak."""
    true = filter(None, [*settings.label_columns, settings.truth])
    return folded(name) in map(folded, true) or bool(weak_columns(settings, [name]))
