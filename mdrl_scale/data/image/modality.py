"""How images are recognised, read, given to a backbone and shown."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backbone.cells import Cell, FileSpan, Unreadable
from mdrl_scale.backend.device import by_device
from mdrl_scale.config import Config
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.embedder import Embedder, FunctionEmbedder
from mdrl_scale.data.content.footprint import decoding_bytes
from mdrl_scale.data.content.pretrained import Pretrained
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.data.formats.folder_files import ENDINGS
from mdrl_scale.data.formats.references import file_cell
from mdrl_scale.data.image.survey import image_reading
from mdrl_scale.data.rows import draw_rows
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

if TYPE_CHECKING:
    from PIL.Image import Image

_SIGNATURE = re.compile(rb"(?s)\xff\xd8\xff|\x89PNG|GIF8|BM.{4}\0|II\*\0|MM\0\*|.{8}(WEBP|avif)")
_LEAST_SIDE = 8  # of an array that is taken for an image
_MEASURED_IMAGES = 200
_DECODED_AT_ONCE = by_device(cpu=8, gpu=128)  # at most: two pieces
_PATHS = " A relative path starts at the table's folder, or else at the working folder."


class Images(Pretrained):
    """Images, stored as paths, as a file's bytes, as arrays of pixels, or as Pillow's objects."""

    name = "image"
    shown_as = "image"
    in_files = True
    caption = "a photo of {}."
    block_rows, rows_at_once = 64, 128

    def recognises(self, value: Any) -> bool:
        if isinstance(value, dict):
            return self.recognises(value.get("bytes") or value.get("path"))
        if isinstance(value, bytes):
            return bool(_SIGNATURE.match(value))
        if isinstance(value, str | os.PathLike):
            return str(value).strip().lower().endswith(ENDINGS)
        return _is_pillow(value)

    def is_list(self, sample: Sequence[Any]) -> bool:
        return self.is_column(sample) or any(map(_is_pixels, sample))

    def read(self, value: Any, folder: Path | None) -> Cell:
        if isinstance(value, np.ndarray):
            return _from_pixels(value)
        return value if _is_pillow(value) else file_cell(value, folder)

    def hash(self, cell: Cell) -> int:
        cell = cell.read() if isinstance(cell, FileSpan) else cell
        if not isinstance(cell, bytes | Unreadable):
            from mdrl_scale.backbone.pictures import pixel_bytes

            cell = pixel_bytes(cell)
        return super().hash(cell)

    def prepare(
        self, columns: list[Content], data: Dataset, config: Config, job: Job
    ) -> tuple[list[Embedder], list[str]]:
        spec = self._backbone(data, config, job)
        notes = [self.admit(one, spec, config, job) for one in columns]
        return [replace(spec, reading=image_reading(one, job)) for one in columns], notes

    def reads_phrases(self, data: Dataset, config: Config, job: Job) -> bool:
        return self._backbone(data, config, job).has_text_tower

    def phrase_embedder(self, frozen: Embedder, width: int, device: str) -> Embedder | None:
        spec = cast(BackboneSpec, frozen)
        if not spec.has_text_tower:
            return None
        embed = partial(spec.phrase_vectors, device=device)
        return FunctionEmbedder("phrase", spec.key, width, embed)

    def _backbone(self, data: Dataset, config: Config, job: Job) -> BackboneSpec:
        return self.find_backbone(config.backbone.for_classes(data.class_list is not None), job)

    def working_bytes(self, content: Content, job: Job) -> dict[str, float]:
        import torch

        rows = draw_rows(len(content.hashes), _MEASURED_IMAGES, 0)
        largest = max(map(decoding_bytes, content.stream(rows)), default=0)
        at_once = min(torch.get_num_threads(), _DECODED_AT_ONCE[job.device], len(content.hashes))
        return {"decoding of images": largest * at_once}

    def advice(self, reasons: Sequence[str], embedder: Embedder, all_unreadable: bool) -> str:
        return f" Check data.image.{_PATHS}" * all_unreadable

    def as_written(self, values: pa.Array) -> pa.Array:
        """Return the paths in records. A member of an archive has none, and goes by its id."""
        if not pa.types.is_struct(values.type):
            return values
        records = (one or {} for one in values.to_pylist())
        paths = (None if one.get("size") else one.get("path") for one in records)
        return pa.array([one and os.fsencode(one).decode(errors="replace") for one in paths], "str")

    def show(self, cell: Cell, side: int, reading: Bundle) -> "Image | None":
        """Return the picture. A deep one is as bright as the backbone sees it."""
        from mdrl_scale.backbone.pictures import READING, decode

        image = decode(cell, side, reading or READING)
        return None if isinstance(image, Unreadable) else image


def _is_pillow(value: Any) -> bool:
    return hasattr(value, "getexif")


def _is_pixels(value: Any) -> bool:
    """Return whether this is an array with a height and a width. A row of numbers has only one."""
    shape = value.shape if isinstance(value, np.ndarray) else ()
    return len(shape) in (2, 3) and sum(side >= _LEAST_SIDE for side in shape) == 2


def _from_pixels(pixels: np.ndarray) -> Cell:
    """Return the array as height × width × channels, at its own depth."""
    if pixels.ndim == 3 and pixels.shape[2] > 4:  # channels first, as torch has them
        pixels = np.moveaxis(pixels, 0, 2)
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    has_shape = pixels.ndim == 3 and pixels.shape[2] <= 4 and pixels.size
    if not has_shape or pixels.dtype.kind not in "biuf":
        return Unreadable("not an array of numbers, as height × width with up to four channels")
    return pixels
