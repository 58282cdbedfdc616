"""Find a column by the name that the user typed."""

import difflib
from collections.abc import Iterable, Sequence

from mdrl_scale.errors import InputError
from mdrl_scale.text import folded, listed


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
