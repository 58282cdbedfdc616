"""An image backbone: any vision model that transformers loads."""

import inspect
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from mdrl_scale.backbone.base import Backbone, Piece
from mdrl_scale.backbone.cells import Cell, Unreadable
from mdrl_scale.backbone.pictures import DECODED_SIDE, augmented, decode
from mdrl_scale.backbone.towers import SAFELY, empty_text_side, load_model
from mdrl_scale.backbone.workers import sent
from mdrl_scale.backend.device import by_device
from mdrl_scale.backend.generator_pool import generator_pool
from mdrl_scale.store import Bundle

_IMAGES_AT_ONCE = by_device(cpu=4, gpu=64)


class ImageBackbone(Backbone):
    model: Any

    def __init__(self, folder: Path, device: str, size: int | None, reading: Bundle) -> None:
        from transformers import AutoImageProcessor

        model, missing = load_model(folder)
        empty_text_side(model)
        super().__init__(model, device, kept_pieces=1)
        self.processor, self.size = AutoImageProcessor.from_pretrained(folder, **SAFELY), size
        self.reading = reading
        square = self.processor(images=Image.new("RGB", (64, 64)), return_tensors="pt")
        height, width = (size, size) if size else square["pixel_values"].shape[-2:]
        self._input_size = width, height
        # A classifier's checkpoint lacks the pooling layer, which would then be random.
        self._pools = not any("pooler" in name for name in missing)

    def pieces(self, cells: Sequence[Cell], seeds: Sequence[Any] | None = None) -> Iterator[Piece]:
        """Yield the pieces, while workers decode the next one."""
        step = _IMAGES_AT_ONCE[self.device]
        with generator_pool(torch.get_num_threads()) as workers:

            def begin(start: int) -> Iterator[Tensor | Unreadable]:
                places = range(start, min(start + step, len(cells)))
                return workers.map(lambda n: self._pixels(cells[n], seeds and seeds[n]), places)

            coming = begin(0)
            for start in range(0, len(cells), step):
                decoded, coming = dict(enumerate(coming, start)), begin(start + step)
                good = {n: one for n, one in decoded.items() if isinstance(one, Tensor)}
                yield from (([n], one) for n, one in decoded.items() if n not in good)
                if good:
                    yield list(good), torch.cat(list(good.values()))

    def pooled(self, inputs: Tensor) -> Tensor:
        pixels = sent(inputs, self.device)
        return torch.stack([self._pooled(one, pixels) for one in self.versions], 1)

    def _pooled(self, model: Any, pixels: Tensor) -> Tensor:
        run = getattr(model, "get_image_features", model.forward)  # CLIP has two towers
        resized = self.size and "interpolate_pos_encoding" in inspect.signature(run).parameters
        options = {"interpolate_pos_encoding": True} if resized else {}
        output = run(pixel_values=pixels, **options)
        if self._pools and output.get("pooler_output") is not None:
            return output["pooler_output"].flatten(1)
        return output["last_hidden_state"][:, 0]

    def probe_inputs(self) -> Tensor:
        # A smooth picture's vector would move too far when another library resizes it.
        noise = (np.arange(2 * 32 * 32 * 3) ** 3 % 251).astype(np.uint8).reshape(2, 32, 32, 3)
        return next(self.pieces([Image.fromarray(one) for one in noise]))[1]

    def _pixels(self, cell: Cell, seed: Any) -> Tensor | Unreadable:
        image = decode(cell, DECODED_SIDE, self.reading)
        if isinstance(image, Unreadable):
            return image
        if seed is not None:
            image = augmented(image, np.random.default_rng(seed))
        # Most processors would crop the centre, so the image comes to them at its final size.
        whole = {"do_resize": False, "do_center_crop": False} if self.reading else {}
        width, height = self._input_size if whole else image.size
        # The channels of an image that is 1 or 3 pixels high could be taken for its rows.
        image = image.resize((max(width, 4), max(height, 4)))
        pixels = self.processor(images=image, return_tensors="pt", **whole)["pixel_values"]
        if self.size is None:
            return pixels
        return torch.nn.functional.interpolate(pixels, self.size, mode="bicubic", antialias=True)
