"""Rows that came as JSON objects, of which each is read as if it were alone."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.names import find_name, find_names, weak_columns
from mdrl_scale.text import as_list

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Records:
    """Rows with the same keys in the same order. A cell is any value of JSON but an object."""

    rows: list[dict[str, Any]]
    places: Sequence[int]  # of each row in its own request
    settings: DataSettings
    id_name: str | None = None

    @cached_property
    def names(self) -> list[str]:
        return list(self.rows[0])

    @property
    def spare(self) -> list[str]:
        """The names that have no role, from which a model with no names takes its input."""
        settings, names = self.settings, self.names
        roles = self.id_name, *settings.label_columns, settings.truth, settings.group
        taken = {find_name(role, names) for role in (*roles, *as_list(settings.ignore))}
        taken.update(weak_columns(settings, names))
        taken.update(name for one in as_list(settings.keep) for name in find_names(one, names))
        return [name for name in names if name not in taken]

    @property
    def origin(self) -> str:
        """Names the rows in a message about their keys."""
        return self.place(0)

    def place(self, row: int) -> str:
        return f"rows[{self.places[row]}]"

    def cell(self, row: int, name: str) -> str:
        return f"{self.place(row)}, column {name!r}"

    def cells(self, name: str) -> list[Any]:
        return self._columns[name]

    @cached_property
    def _columns(self) -> dict[str, list[Any]]:
        columns = zip(*map(dict.values, self.rows), strict=True)
        return dict(zip(self.names, map(list, columns), strict=True))


def grouped(keys: Iterable[Key]) -> dict[Key, list[int]]:
    """Return the positions at which each key occurs."""
    groups = defaultdict(list)
    for position, key in enumerate(keys):
        groups[key].append(position)
    return groups
