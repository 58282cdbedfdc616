"""Read columns from the names of folders such as `year=2024`, as Hive and Spark write them."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from mdrl_scale.data.formats.names import find_names

_MISSING = ("__HIVE_DEFAULT_PARTITION__", "")
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")  # 007 stays text, as it may be a code


def partition_columns(
    paths: Sequence[Path], root: Path, wanted: Collection[str]
) -> dict[str, pa.Array]:
    """Return a column for each name of a partition, with one value for each of the `paths`.

    `root` is the folder that the user named. A partition in that name itself, as in
    `flights/year=2024`, is the same for all rows, so it counts only if it is `wanted`.
    """
    found = [_named_in(path.parent.parts) for path in paths]
    below = {name for path in paths for name in _named_in(path.relative_to(root).parts[:-1])}
    names = list(dict.fromkeys(name for own in found for name in own))
    asked = {name for one in wanted for name in find_names(one, names)}
    return {
        name: _typed([own.get(name) for own in found])
        for name in names
        if name in below or name in asked
    }


def _named_in(folders: Sequence[str]) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {_text(name): None if value in _MISSING else _text(value) for name, value in pairs}


def _text(escaped: str) -> str:
    """Undo escapes such as %20. A name on disk need not be valid Unicode."""
    return unquote(escaped.encode(errors="surrogateescape"))


def _typed(values: list[str | None]) -> pa.Array:
    texts = pa.array(values, pa.string())
    is_whole = all(_WHOLE.fullmatch(value) for value in values if value is not None)
    return texts.cast(pa.int64()) if is_whole else texts
