"""What turns a column's cells into unit vectors: a pretrained backbone, or a plain function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np

from mdrl_scale.backbone.cells import Cell, Unreadable, stand_in
from mdrl_scale.config.backbone import BackboneSettings
from mdrl_scale.store import Bundle, content_key


class Embedder(Protocol):
    """All that a model stores of how a column is embedded. `BackboneSpec` documents the members."""

    @property
    def kind(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def reading(self) -> Bundle: ...

    @property
    def key(self) -> str: ...

    @property
    def versions(self) -> Sequence[Self]: ...

    def with_probe(self, probe: np.ndarray) -> Self: ...

    def moved(self, settings: BackboneSettings) -> Self: ...

    def load(self, device: str, mixed_precision: bool = True) -> Any:
        """Return an object with the `embed` and the `probe` of a `Backbone`."""

    def state(self) -> Bundle: ...


@dataclass(frozen=True, eq=False)
class FunctionEmbedder:
    """Embeds with a modality's own function. It has no files, so loading it does nothing."""

    kind: str
    revision: str
    width: int
    function: Callable[[list[Cell]], np.ndarray]
    reading: Bundle = field(default_factory=dict)
    probe = np.zeros((1, 1))  # no release of another library can change its vectors unseen

    @property
    def name(self) -> str:
        return self.kind

    @property
    def key(self) -> str:
        return content_key(self.state())

    @property
    def versions(self) -> list[Self]:
        return [self]

    def with_probe(self, probe: np.ndarray) -> Self:
        return self

    def moved(self, settings: BackboneSettings) -> Self:
        return self

    def load(self, device: str, mixed_precision: bool = True) -> Self:
        return self

    def state(self) -> Bundle:
        return {"kind": self.kind, "revision": self.revision}

    def embed(self, cells: Sequence[Cell]) -> tuple[np.ndarray, dict[int, str]]:
        """Return a unit vector for each cell, and why some have only the stand-in."""
        faults = {n: one.reason for n, one in enumerate(cells) if isinstance(one, Unreadable)}
        vectors = np.zeros((len(cells), self.width))
        if readable := [n for n in range(len(cells)) if n not in faults]:
            vectors[readable] = self.function([cells[n] for n in readable])
        lengths = np.linalg.norm(vectors, axis=1)
        usable = np.isfinite(lengths) & (lengths > 0)
        vectors[usable] /= lengths[usable, None]
        vectors[~usable] = stand_in(self.width)
        featureless = dict.fromkeys(np.flatnonzero(~usable).tolist(), "without any feature")
        return vectors.astype(np.float32), featureless | faults
