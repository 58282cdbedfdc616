"""Read the content of rows that came as JSON. A file comes as its bytes, and never as a path."""

import base64
import re
from typing import Any

from mdrl_scale.data.content.column import Values, objects
from mdrl_scale.data.content.modality import MODALITIES
from mdrl_scale.data.formats.cells import is_nothing
from mdrl_scale.data.formats.records import Records
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle

_AROUND_BASE64 = re.compile(r"\Adata:[^,]*;base64,|\s")
_EXAMPLES = {  # with which a server also warms up
    "text": "Where is my card?",
    "image": "R0lGODlhAQABAIAAAAAAAAAAACwAAAAAAQABAAAIBAABBAQAOw==",  # one pixel
}


def sent_values(records: Records, name: str, kind: str) -> Values:
    """Return a column of content, or refuse a cell that is not of that kind."""
    modality, values = MODALITIES[kind], records.cells(name).copy()
    for row, value in enumerate(values):
        if is_nothing(value):
            continue
        if modality.in_files:
            values[row] = _decoded(value)
            if not values[row] or not modality.recognises(values[row]):
                raise InputError(
                    f"{records.cell(row, name)} holds no {kind}. Send the file's bytes in base64, "
                    "or as a data: URI. A path or an address is never opened."
                )
        elif isinstance(value, list) and dict in map(type, value):
            raise InputError(f"{records.cell(row, name)} holds objects, and no {kind}.")
    return Values(name, kind, objects(values))


def content_schema(kind: str) -> Bundle:
    """Return the JSON Schema of a cell of that kind."""
    schema: Bundle = {"type": ["string", "null"], "description": kind.capitalize()}
    schema |= {"contentEncoding": "base64"} if MODALITIES[kind].in_files else {}
    return schema | ({"examples": [_EXAMPLES[kind]]} if kind in _EXAMPLES else {})


def _decoded(value: Any) -> bytes | None:
    try:
        return base64.b64decode(_AROUND_BASE64.sub("", value), validate=True)
    except (TypeError, ValueError):
        return None
