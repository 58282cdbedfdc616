"""Show rows to the LLM. Only columns that are features are ever read, so no label is sent."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from mdrl_scale.backbone.cleaning import cleaned
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.showing import shown_cells
from mdrl_scale.data.formats.batch import Batch
from mdrl_scale.data.formats.cells import flat, python_values
from mdrl_scale.data.formats.rereading import read_again
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.runtime.job import Job

Message = str | list[dict[str, Any]]  # the content of a user's message: a text, or its parts

_MOST_COLUMNS = 100
_MOST_TEXT, _MOST_CELL = 4000, 200  # characters
_IMAGE_SIDE = 512
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses no bit


@dataclass(frozen=True)
class ShownRows:
    """The texts and images of a data set, and those ordinary columns whose cells can be read."""

    data: Dataset
    table: Table | None
    columns: list[str]

    @classmethod
    def of(cls, data: Dataset) -> "ShownRows":
        # A draw holds its texts in memory, and its rows are not numbered as the file's are.
        table = data.content[0].values.stored if data.content else data.table
        if not isinstance(table, Table):
            return cls(data, None, [])
        return cls(data, table, _plain_columns(data)[:_MOST_COLUMNS])

    @property
    def left_out(self) -> list[str]:
        """The ordinary columns that are features, and that the LLM does not see."""
        return _plain_columns(self.data)[len(self.columns) :]

    def hashes(self, job: Job) -> np.ndarray:
        """A collective: return a hash of each row's own cells, which its copies share."""
        parts = [one.hashes for one in self.data.content]
        if self.table and self.columns:
            rows = np.arange(len(self.data))
            parts.append(np.concatenate(read_again(self.table, self.columns, rows, _hashes, job)))
        joined = np.zeros(len(self.data), np.uint64)
        for part in parts:
            joined = joined * _MIXER + part
        return joined

    def messages(self, rows: np.ndarray) -> Iterator[Message]:
        """Yield the message of each of the ascending `rows`."""
        streams = [self._content(one, rows) for one in self.data.content]
        if self.table and self.columns:
            picked = self.table.pick(self.columns, rows)
            streams.append(text for places, batch in picked for text in _lines(batch, places))
        for cells in zip(*streams, strict=True):
            text = "\n".join(one for one in cells if isinstance(one, str) and one).strip()
            images = [_image_part(one) for one in cells if isinstance(one, bytes)]
            words = [{"type": "text", "text": text}] if text else []
            yield [*words, *images] if images else text

    def _content(self, content: Content, rows: np.ndarray) -> Iterator[str | bytes | None]:
        """Yield each cell as a text or a JPEG, or None if it cannot be shown."""
        featuriser = self.data.featuriser
        is_alone = len(self.data.content) == 1 and not self.columns
        for cell in content.stream(rows):
            (shown,) = shown_cells(content, [cell], [_IMAGE_SIDE], featuriser)
            if shown is None and content.modality.shown_as == "text" and isinstance(cell, str):
                shown = cell
            if isinstance(shown, str):
                if len(shown) > _MOST_TEXT:  # its start may be nothing but markup
                    plain = cleaned(shown, featuriser.embedders[content.name].reading)
                    shown = (plain if isinstance(plain, str) else shown)[:_MOST_TEXT]
                shown = shown if is_alone else f"{content.name}: {shown}"
            yield shown


def _plain_columns(data: Dataset) -> list[str]:
    return [one.name for one in data.featuriser.table_columns if one.kind != "vector"]


def _lines(batch: Batch, places: np.ndarray) -> list[str]:
    """Write each row as lines of `column: value`, with none for an empty cell."""
    lines = []
    for name in batch.table.column_names:
        cells = pc.utf8_slice_codeunits(_texts(flat(batch.table[name]).take(places)), 0, _MOST_CELL)
        line = pc.binary_join_element_wise(f"{name}: ", cells, "\n", "")
        lines.append(pc.if_else(pc.equal(cells, ""), "", line).fill_null(""))
    return python_values(pc.binary_join_element_wise(*lines, ""))


def _texts(values: pa.Array) -> pa.Array:
    try:
        return values.cast(pa.string())
    except pa.ArrowException:  # such as bytes, or a time zone that this machine does not know
        texts = [None if one is None else str(one) for one in python_values(values)]
        return pa.array(texts, pa.string())


def _hashes(rows: np.ndarray, batch: Batch, places: np.ndarray) -> np.ndarray:
    texts = (text.encode(errors="replace") for text in _lines(batch, places))
    return np.fromiter(map(xxhash.xxh3_64_intdigest, texts), np.uint64)


def _image_part(jpeg: bytes) -> dict[str, Any]:
    address = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    return {"type": "image_url", "image_url": {"url": address}}
