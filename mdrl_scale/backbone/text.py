"""A text backbone: any model that sentence-transformers loads."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from mdrl_scale.backbone.base import Backbone, Piece
from mdrl_scale.backbone.cells import Cell, Unreadable

_TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 1 << 14}  # on a CPU, so many stay in the cache
_LEAST_FILLED = 0.8  # of a piece's length, by its shortest text, once it is a quarter full
_MOST_TOKENS = 512
_MOST_CHARACTERS = 16 * _MOST_TOKENS  # the rest would be tokenised only to be cut
_COUNTED_AT_ONCE = 128


class TextBackbone(Backbone):
    example = "A short text."
    model: Any

    def __init__(self, folder: Path, device: str) -> None:
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(
            str(folder),
            device="cpu",
            trust_remote_code=False,
            local_files_only=True,
            model_kwargs={"use_safetensors": True, "dtype": "float32"},
        )
        if (model.max_seq_length or 0) > _MOST_TOKENS:
            model.max_seq_length = _MOST_TOKENS
        if getattr(model.tokenizer, "pad_token", "") is None:  # as in GPT-2
            model.tokenizer.pad_token = model.tokenizer.eos_token
        super().__init__(model, device, kept_pieces=8 if device == "cpu" else 1)

    def pieces(self, cells: Sequence[Cell], seeds: Sequence[Any] | None = None) -> Iterator[Piece]:
        """Texts of like length go together, so that little is padding."""
        yield from (([n], cell) for n, cell in enumerate(cells) if isinstance(cell, Unreadable))
        places = [n for n, cell in enumerate(cells) if not isinstance(cell, Unreadable)]
        texts = [cells[place][:_MOST_CHARACTERS] for place in places]
        lengths = np.fromiter(self._lengths(texts), int)
        order = np.argsort(-lengths, kind="stable")
        while len(order):
            longest = max(lengths[order[0]], 1)
            most = max(1, _TOKENS_AT_ONCE[self.device] // longest)
            count = max(most // 4, int(np.sum(lengths[order[:most]] >= _LEAST_FILLED * longest)), 1)
            piece, order = order[:count], order[count:]
            yield [places[n] for n in piece], self._tokens([texts[n] for n in piece])

    def pooled(self, inputs: Any) -> Tensor:
        moved = {k: v.to(self.device) if isinstance(v, Tensor) else v for k, v in inputs.items()}
        return self.model(moved)["sentence_embedding"]

    def _lengths(self, texts: list[str]) -> Iterator[int]:
        for start in range(0, len(texts), _COUNTED_AT_ONCE):
            run = texts[start : start + _COUNTED_AT_ONCE]
            mask = self._tokens(run).get("attention_mask")  # a model with none needs no padding
            yield from [1] * len(run) if mask is None else mask.sum(1).tolist()

    def _tokens(self, texts: list[str]) -> Any:
        prompt = self.model.prompts.get(self.model.default_prompt_name)
        return self.model.preprocess(texts, prompt=prompt)
