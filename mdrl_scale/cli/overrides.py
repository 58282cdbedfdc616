"""Put what a user typed into Hydra's override grammar, so that text needs no second quoting.

Hydra refuses accents, brackets and `=` in a bare value, reads a comma as a sweep, `007` as 7 and
`${x}` as a reference. The type of each setting says where none of that is wanted.
"""

import os
import re
from collections.abc import Collection
from typing import Any

from mdrl_scale.cli.catalogue import Entry, catalogue
from mdrl_scale.config import Config
from mdrl_scale.config.addresses import public_name
from mdrl_scale.errors import InputError

_NEVER_SWEPT = ("output", "cache")
_FILES = ("data.path", "data.labels", "data.edges", "data.classes")  # others may name a column
_PLACES = (*_FILES, "data.truth", "model", "output", "cache")


def translate(argument: str, groups: Collection[str], *, sweeping: bool) -> str:
    """Rewrite one `KEY=VALUE` in Hydra's grammar. `groups` are the folders of config files."""
    head, equals, value = argument.partition("=")
    key = head.lstrip("+~")
    if head.startswith("~") or key.startswith(("hydra.", "hydra/")):
        return argument
    if not equals:
        raise InputError(
            f"{argument!r} is not KEY=VALUE. To read a file, write data.path=FILE. Put a value "
            'with spaces in quotes, as in data.path="my rows.csv".'
        )
    if key in groups:
        return f"{key}={value}" if key == "experiment" else argument
    entries = catalogue()
    if key in entries:
        may_add = "++" if entries[key].item_type(dict) else ""
        return f"{may_add}{key}={_value(entries[key], value, sweeping)}"
    if any(key.startswith(f"{name}.") and entry.item_type(dict) for name, entry in entries.items()):
        return f"++{key}={value}"
    raise _unknown(key, value)


def with_public_names(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Set aside the credentials of the addresses in nested settings, such as a file's."""

    def public(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return with_public_names(value, f"{key}.")
        if isinstance(value, list):
            return [public(key, item) for item in value]
        return public_name(value) if key in _PLACES and isinstance(value, str) else value

    return {name: public(f"{prefix}{name}", value) for name, value in values.items()}


def with_mappings(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Parse the `{name:number,...}` values, which pass as text since Hydra cannot quote keys."""
    entries, read = catalogue(), dict(values)
    for name, value in values.items():
        key = f"{prefix}{name}"
        if key not in entries:
            read[name] = with_mappings(value, f"{key}.") if isinstance(value, dict) else value
        elif entries[key].item_type(dict) is float and isinstance(value, str) and value[:1] == "{":
            try:
                pairs = (
                    item.rsplit(":", 1) for item in _split_at_commas(value[1:].removesuffix("}"))
                )
                read[name] = {_unquote(label.strip()): float(number) for label, number in pairs}
            except ValueError:
                raise InputError(f"Write {key} as {{a:0.9,b:0.1}}, not {value}.") from None
    return read


def literal(value: Any) -> Any:
    """Escape each `${` in nested plain values, so that OmegaConf reads no reference there."""
    if isinstance(value, dict):
        return {name: literal(item) for name, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _value(entry: Entry, value: str, sweeping: bool) -> str:
    """Quote a setting's text, or each of its choices in a sweep."""
    if entry.item_type(list) is Any:  # nested lists and mappings are Hydra's to read
        return value
    if not (str in entry.options or entry.item_type(list) is str or entry.item_type(dict) is float):
        return value
    if not sweeping or entry.key in _NEVER_SWEPT or os.path.exists(value):
        return _one_value(entry, value)
    if value.startswith("choice(") and value.endswith(")"):
        value = value.removeprefix("choice(")[:-1]
    return ",".join(_one_value(entry, choice) for choice in _split_at_commas(value))


def _one_value(entry: Entry, value: str) -> str:
    may_be_column = entry.key.startswith("data.") and entry.key not in _FILES
    if value == "" or (value == "null" and not may_be_column):
        return "[]" if entry.item_type(list) and type(None) not in entry.options else "null"
    if entry.item_type(list) is str:
        if _is_enclosed(value, "[]") and not os.path.exists(value):
            items = _split_at_commas(value[1:-1]) if value[1:-1].strip() else []
            return f"[{','.join(_text(entry, item.strip()) for item in items)}]"
        if str not in entry.options:
            return f"[{quote(_unquote(value))}]"
    is_number = re.fullmatch(r"0|-?[1-9]\d*|-?(0|[1-9]\d*)\.\d+", value, re.ASCII)
    if is_number and (int in entry.options or float in entry.options):
        return value
    if value in ("true", "false") and bool in entry.options:
        return value
    return _text(entry, value)


def _text(entry: Entry, value: str) -> str:
    """Quote one text. Hydra writes its overrides to files, so it must never see credentials."""
    text = _unquote(value)
    return quote(public_name(text) if entry.key in _PLACES else text)


def quote(value: str) -> str:
    """Quote `value` so that Hydra reads it as one piece of text."""
    # Backslashes count as escapes only before a quote, the closing one included.
    text = re.sub(r"(\\*)('|\Z)", r"\1\1\2", literal(value))
    return "'" + text.replace("'", "\\'") + "'"


def _unquote(value: str) -> str:
    """Remove the quotes that Hydra's users add out of habit, or to keep a comma out of a sweep."""
    quoted = _is_enclosed(value, "''") or _is_enclosed(value, '""')
    return value[1:-1] if quoted and value[0] not in value[1:-1] else value


def _is_enclosed(value: str, ends: str) -> bool:
    return len(value) > 1 and value[0] + value[-1] == ends


def _split_at_commas(text: str) -> list[str]:
    """Cut at the commas that are outside brackets and quoted items."""
    parts, depth = [""], 0
    for token in re.findall(r"""(?:^|(?<=[,\[{])) *(?:'[^']*'|"[^"]*")|.""", text, re.DOTALL):
        depth = max(0, depth + (token in ("(", "[", "{")) - (token in (")", "]", "}")))
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def _unknown(key: str, value: Any) -> InputError:
    for name in reversed(key.split(".")):
        value = {name: value}
    try:
        Config.from_dict(value)  # which knows the nearest spelling
    except InputError as error:
        return error
    return InputError(f"There is no setting {key}.")
