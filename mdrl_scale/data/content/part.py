"""All that a model stores of one column of content."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.backbone.cells import Cell
from mdrl_scale.backbone.cleaning import cleaned
from mdrl_scale.data.content.embedder import Embedder, FunctionEmbedder
from mdrl_scale.data.content.modality import modality_of
from mdrl_scale.lexical.ngrams import NGrams
from mdrl_scale.store import Bundle, content_key

_CHARACTERS_A_TOKEN = 2  # so much of a text is read, for each of `max_tokens`


@dataclass(frozen=True)
class Part:
    """A column of content. Once it is tuned, it has the tuned vector after the frozen one."""

    name: str
    backbone: Embedder
    vector_width: int
    optional: bool = False  # it was often empty, so the model has learnt to do without it
    ngrams: NGrams | None = None  # of a text, if the blend may read them

    @property
    def kind(self) -> str:
        return self.backbone.kind

    @property
    def width(self) -> int:
        return self.vector_width * len(self.backbone.versions)

    @property
    def most_characters(self) -> int:
        """The number of characters of a text that the n-grams and the text student read."""
        return _CHARACTERS_A_TOKEN * self.backbone.reading["max_tokens"]

    def plain_text(self, cell: Cell) -> str:
        """Return a text's start, cleaned as for the backbone. An unreadable one is empty."""
        text = cleaned(cell, self.backbone.reading)
        return text[: self.most_characters] if isinstance(text, str) else ""

    @property
    def ngram_embedder(self) -> FunctionEmbedder:
        ngrams = self.ngrams
        assert ngrams is not None
        key = content_key(ngrams.state(), self.backbone.reading)
        return FunctionEmbedder("n-gram", key, ngrams.width, self.ngram_vectors)

    def ngram_vectors(self, cells: Sequence[Cell]) -> np.ndarray:
        assert self.ngrams is not None
        return self.ngrams.embed(list(map(self.plain_text, cells)))[0]

    def state(self) -> Bundle:
        ngrams = self.ngrams and self.ngrams.state()
        return {**vars(self), "backbone": self.backbone.state(), "ngrams": ngrams}

    @classmethod
    def from_state(cls, state: Bundle) -> "Part":
        backbone = modality_of(state["backbone"]["kind"]).restore(state["backbone"])
        ngrams = state.get("ngrams") and NGrams.from_state(state["ngrams"])
        return replace(cls(**state), backbone=backbone, ngrams=ngrams)
