"""Declare a setting with its help text and range, and check values against the declaration."""

import dataclasses
import difflib
import math
import numbers
import os
import types
import typing
from collections.abc import Collection, Mapping
from typing import Any, Literal, TypeVar

from mdrl_scale.errors import InputError

T = TypeVar("T")

_KIND_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "a mapping",
    type(None): "null",
}


def setting(
    default: Any,
    help: str,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
    below: float | None = None,
    options: Collection[str] | None = None,
) -> Any:
    """Return the dataclass field of a setting, with its help text and its allowed values.

    The bounds apply to a number, or to each number of a list or mapping. `options` is a registry
    of the names that are allowed beside the default, and may gain names after this call.
    """
    bounds = {"at least": least, "above": above, "at most": most, "below": below}
    metadata = {"help": help, "options": options, **bounds}
    if isinstance(default, list | dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def kinds_of(schema: type) -> dict[str, Any]:
    """Return the type of each setting. One with `options` is a Literal of the registered names."""
    kinds = typing.get_type_hints(schema)
    for field in dataclasses.fields(schema):
        if options := field.metadata.get("options"):
            kinds[field.name] = Literal[(field.default, *options)]
    return kinds


def parse(schema: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """Build a settings dataclass from plain values, naming the first key that is wrong."""
    kinds = kinds_of(schema)
    fields = {field.name: field for field in dataclasses.fields(schema)}  # type: ignore[arg-type]
    parsed: dict[str, Any] = {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        if name not in fields:
            close = difflib.get_close_matches(str(name), fields, n=1)
            hint = f"Did you mean {prefix}{close[0]}?" if close else f"Known: {', '.join(fields)}."
            raise InputError(f"There is no setting {key}. {hint}")
        if dataclasses.is_dataclass(kinds[name]):
            if not isinstance(value, Mapping):
                raise InputError(f"{key} is a group of settings: write {key}.NAME=VALUE.")
            parsed[name] = parse(kinds[name], value, f"{key}.")
            continue
        try:
            parsed[name] = _convert(value, kinds[name])
        except TypeError:
            raise InputError(f"{key} must be {describe(kinds[name])}, not {value!r}.") from None
        _check_range(key, parsed[name], fields[name].metadata)
    return schema(**parsed)


def describe(kind: Any) -> str:
    """Return a type annotation in a user's words, such as "a whole number or null"."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return "one of " + ", ".join(map(str, arguments))
    if origin in (typing.Union, types.UnionType):
        return " or ".join(describe(argument) for argument in arguments)
    return _KIND_NAMES[origin or kind]


def _convert(value: Any, kind: Any) -> Any:
    """Return `value` as the type `kind`, or raise TypeError if it does not fit."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any or (origin is Literal and value in arguments):
        return value
    if origin in (typing.Union, types.UnionType):
        # An exact match goes first, so that 1 stays a number in `str | int`.
        for argument in sorted(arguments, key=lambda option: option is not type(value)):
            try:
                return _convert(value, argument)
            except TypeError:
                continue
    if origin is list and isinstance(value, list | tuple):
        return [_convert(item, arguments[0]) for item in value]
    if origin is dict and isinstance(value, Mapping):
        return {str(name): _convert(item, arguments[1]) for name, item in value.items()}
    if value is None or isinstance(value, bool):
        if kind is type(value):
            return value
    elif kind is int and isinstance(value, numbers.Real) and float(value).is_integer():
        return int(float(value)) if isinstance(value, float) else int(value)  # type: ignore[call-overload]
    elif kind is float and isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    elif kind is str and isinstance(value, str | int | os.PathLike):
        return str(value)  # a column or a folder may be called 2024
    raise TypeError


def _check_range(key: str, value: Any, bounds: Mapping[str, Any]) -> None:
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _check_range(key, item, bounds)
    elif isinstance(value, int | float):
        tests = {
            "at least": lambda bound: value >= bound,
            "above": lambda bound: value > bound,
            "at most": lambda bound: value <= bound,
            "below": lambda bound: value < bound,
        }
        for words, holds in tests.items():
            if bounds.get(words) is not None and not holds(bounds[words]):
                raise InputError(f"{key} must be {words} {bounds[words]}, not {value}.")
