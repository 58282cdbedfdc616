"""Every setting with its type, default and help, for the command line and the manual."""

import dataclasses
import functools
import json
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mdrl_scale.config import Config
from mdrl_scale.config.schema import describe, kinds_of

_BOUNDS = ("at least", "above", "at most", "below")


@dataclass(frozen=True)
class Entry:
    """One setting: its dotted key, type, default, and the help and bounds declared with it."""

    key: str
    kind: Any
    default: Any
    metadata: Mapping[str, Any]

    @property
    def options(self) -> tuple[Any, ...]:
        """The types that the setting may have: the members of its union, or its one type."""
        is_union = typing.get_origin(self.kind) in (typing.Union, types.UnionType)
        return typing.get_args(self.kind) if is_union else (self.kind,)

    def item_type(self, container: type) -> Any:
        """Return the type of the items if the setting can be this `container`, or else None."""
        matching = (kind for kind in self.options if typing.get_origin(kind) is container)
        return next((typing.get_args(kind)[-1] for kind in matching), None)

    @property
    def help(self) -> str:
        return self.metadata["help"]

    @property
    def shown_default(self) -> str:
        value = self.default
        return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))

    @property
    def allowed(self) -> str:
        bounds = [f"{b} {self.metadata[b]}" for b in _BOUNDS if self.metadata.get(b) is not None]
        return describe(self.kind) + (f"; {' and '.join(bounds)}" if bounds else "")


@functools.cache
def catalogue(schema: type = Config, prefix: str = "") -> dict[str, Entry]:
    """Return every setting by its dotted key, in the order of declaration."""
    kinds, defaults = kinds_of(schema), schema()
    entries: dict[str, Entry] = {}
    for field in dataclasses.fields(schema):
        key, kind = prefix + field.name, kinds[field.name]
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            entries |= catalogue(kind, f"{key}.")
        else:
            entries[key] = Entry(key, kind, getattr(defaults, field.name), field.metadata)
    return entries
