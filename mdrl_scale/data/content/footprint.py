"""Refuse to embed a column, or to tune its backbone, where that would not fit in memory."""

import gc
import io
import math
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING
from weakref import WeakSet

import numpy as np

from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backbone.cells import Cell, FileSpan, Unreadable
from mdrl_scale.backbone.towers import weight_shapes
from mdrl_scale.config import Config
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.rows import draw_rows
from mdrl_scale.runtime.job import Job
from mdrl_scale.runtime.memory import (
    LIBRARY_BYTES,
    NETWORK_BYTES,
    Parts,
    allowed_bytes,
    loaded_bytes,
    refuse_over,
)

if TYPE_CHECKING:
    from mdrl_scale.backbone.base import Backbone

_PIECE_BYTES = 0.1e9  # of one piece on its way through a model of the usual size
_THREAD_BYTES = 0.04e9  # of the piece that each further thread runs
_TOKENIZER_FACTOR = 40  # times the size of its file
_TRAINED_COPIES = 6  # the gradient, Adam's two moments, and a checkpoint of those and the weights
_SCATTER = 1.5  # of activations, as the allocator cannot reuse all that pieces of other sizes left
_BYTES_A_PIXEL, _BYTES_A_DEEP_VALUE = 20, 26  # over all the copies that decoding makes


def check_embedding_memory(content: Content, spec: BackboneSpec, config: Config, job: Job) -> None:
    """A collective: refuse a backbone that would not fit, before it is loaded."""
    import torch

    others = torch.get_num_threads() - 1 if job.device == "cpu" else 0
    pieces = _PIECE_BYTES + others * _THREAD_BYTES
    parts = _embedding_parts(content, spec, job) | {"data": loaded_bytes(), "work": pieces}
    remedies = {
        "backbone": f"a smaller model in backbone.{spec.kind}",
        "decoding of images": "smaller images, or fewer threads with OMP_NUM_THREADS",
    }
    work = f"Embedding {content.name!r} with {spec.name}"
    refuse_over(allowed_bytes(config, job), parts, remedies, work, job)


def check_tuning_memory(
    content: Content,
    spec: BackboneSpec,
    rows: np.ndarray,
    batch: int,
    loaded: float,
    config: Config,
    job: Job,
) -> None:
    """A collective: refuse to tune on the cells of `rows`, `batch` a step, if that would not fit.

    `loaded` is the bytes that the data takes already.
    """
    parts = _embedding_parts(content, spec, job) | {"data": loaded}
    some = rows[draw_rows(len(rows), math.ceil(batch / job.ranks.size), 0)]
    cells = content.borrowing(some, job).take(some)
    held = np.mean([len(cell) if isinstance(cell, bytes | str) else 0 for cell in cells])
    gc.collect()  # the last copy's tokenizer, of up to 0.4 GB, waits in a cycle
    backbone = spec.load("cpu", mixed_precision=False)  # so the activations are at their largest
    if spec.has_trunk:
        backbone.freeze_trunk()
    trained = sum(one.nbytes for one in backbone.parameters() if one.requires_grad)
    activations = _activation_bytes(backbone, cells) if job.device == "cpu" else 0
    parts["tuning"] = held * len(rows) + _TRAINED_COPIES * trained + _SCATTER * activations
    work = f"Tuning {spec.name} on {content.name!r}"
    remedies = dict.fromkeys(parts.keys() - {"libraries"}, "backbone.tune=false")
    refuse_over(allowed_bytes(config, job), parts, remedies, work, job)


def backbone_bytes(spec: BackboneSpec) -> float:
    """Return what a loaded backbone takes, by its files."""
    total = _TOKENIZER_FACTOR * sum(one.stat().st_size for one in spec.folder.rglob("tokenizer.*"))
    for path in spec.folder.rglob("*.safetensors"):
        values = sum(math.prod(shape) for _, shape in weight_shapes(path))
        # Weights of a narrower type become float32 while their file is open.
        size = path.stat().st_size
        total += size + 4 * values * (size < 4 * values)
    return total


def decoding_bytes(cell: Cell) -> float:
    """Return the most that decoding an image takes at once, or 0 if it cannot be read."""
    from PIL import Image

    from mdrl_scale.backbone.deep_files import MOST_PIXELS, read_deep
    from mdrl_scale.backbone.pictures import DECODED_SIDE

    cell = cell.read() if isinstance(cell, FileSpan) else cell
    stored = len(cell) if isinstance(cell, bytes) else 0
    if stored:
        try:
            deep = read_deep(cell)
            cell = Image.open(io.BytesIO(cell)) if deep is None else deep
            if deep is None:  # only its header is read
                cell.draft(None, (DECODED_SIDE, DECODED_SIDE))
        except Exception:  # decoders raise many kinds, which embedding reports
            return 0
    if isinstance(cell, np.ndarray):
        if cell.itemsize > 1:
            return stored + _BYTES_A_DEEP_VALUE * cell.size
        return _BYTES_A_PIXEL * math.prod(cell.shape[:2])
    if not isinstance(cell, Image.Image) or (pixels := cell.width * cell.height) > MOST_PIXELS:
        return 0
    return stored + pixels * (_BYTES_A_DEEP_VALUE if cell.mode[0] in "IF" else _BYTES_A_PIXEL)


def _embedding_parts(content: Content, spec: BackboneSpec, job: Job) -> Parts:
    # The weights have a copy in bfloat16 or int8.
    rounded = sum(one.stat().st_size for one in spec.folder.rglob("*.safetensors")) / 2
    parts = {"libraries": LIBRARY_BYTES + NETWORK_BYTES, "backbone": backbone_bytes(spec) + rounded}
    return parts | content.modality.working_bytes(content, job)


def _activation_bytes(backbone: "Backbone", cells: Sequence[Cell]) -> float:
    """Return what a training step on the cells keeps for its backward pass. Nothing is kept."""
    import torch

    seen, sizes = WeakSet(one.untyped_storage() for one in backbone.parameters()), []

    def count(tensor: torch.Tensor) -> None:
        if (storage := tensor.untyped_storage()) not in seen:
            seen.add(storage)
            sizes.append(storage.nbytes())

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(count, lambda none: none):
        pieces = (one for _, one in backbone.pieces(cells) if not isinstance(one, Unreadable))
        # The later pieces are run again, one at a time.
        for inputs in islice(pieces, backbone.kept_pieces + 1):
            backbone.pooled(inputs)
    return sum(sizes)
