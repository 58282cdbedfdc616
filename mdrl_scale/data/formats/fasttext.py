"""Read fastText's files, which have a text a line, with its labels as `__label__NAME`."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.chunks import TextFile
from mdrl_scale.data.formats.files import ending
from mdrl_scale.data.formats.typed import TypedFile
from mdrl_scale.remote.paths import as_path
from mdrl_scale.text import folded

# fastText's own example scripts put " , " after the label.
_LABEL = re.compile(r"(?<!\S)__label__([^\s,]+)(?:\s*,)?(?!\S)")
_TITLES = 10  # lines, among which a table's header may stand
_MOST_LINES = 100  # with a label, which are enough to tell the format


def is_fasttext(path: Path, text: TextFile, settings: DataSettings, hints: Collection[str]) -> bool:
    """Tell whether lines have labels beside texts, and the file is not asked for as a table.

    New rows have no labels, so plain sentences do too, where `data.path` is asked for its `text`.
    """
    if (settings.delimiter, settings.header) != (None, None):
        return False
    head = text.head()
    if ending(path) in ("csv", "tsv") and not _LABEL.match(head[:1000].decode(errors="ignore")):
        return False
    is_asked = "text" in hints and path == as_path(settings.path or "")
    if not (is_asked or b"__label__" in head):
        return False
    lines = head.decode(errors="ignore").strip().splitlines() or [""]
    cells = (cell for line in lines[:_TITLES] for cell in re.split(r'[\t,;|"]', line))
    if {"column_1", "column_2", *map(folded, cells)} & {*map(folded, hints)}:
        return False
    labelled = [line for line in lines if "__label__" in line][:_MOST_LINES]
    has_both = any(_LABEL.search(line) and _LABEL.sub("", line).strip() for line in labelled)
    return has_both or (is_asked and len(lines[0].split()) > 2 and "\t" not in lines[0])


class FastTextFile(TypedFile):
    """A fastText file as the columns `text` and `label`. A line with no label is unlabelled."""

    from_text = True

    def __init__(self, path: Path, text: TextFile, settings: DataSettings) -> None:
        super().__init__(path, settings)
        self._text, self.names = text, ["text", "label"]
        self.notes, self.parsed_bytes = text.notes, text.size
        self.notes.append(f"Read each line of {path} as a text, in fastText's format.")
        # Like any column that nobody named, it is then not shown in a review.
        self.unnamed = frozenset([] if settings.label else ["label"])

    def _place(self, row: int) -> str:
        return self._text.line_of(row)

    def _tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        read = {"text": lambda line: _LABEL.sub("", line).strip(), "label": _labels}
        for lines in self._text.lines():
            texts = [line.decode() for line in lines.values()]
            yield pa.table(
                {name: pa.array(map(read[name], texts), pa.string()) for name in columns}
            )


def _labels(line: str) -> str | None:
    """Return the line's label. Several become a JSON object, which all label readers take apart."""
    names = _LABEL.findall(line)
    if len(names) > 1:
        return json.dumps({"labels": names}, ensure_ascii=False)
    return names[0] if names else None
