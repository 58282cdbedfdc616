"""Turn a column's cells into unit vectors, with a pretrained backbone or a plain function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np

from mdrl_scale.backbone.cells import Cell, Unreadable, stand_in
from mdrl_scale.config.backbone import BackboneSettings
from mdrl_scale.errors import MDRLError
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

    def load_versions(self, device: str, mixed_precision: bool = True) -> Any:
        """Return an object whose `embed` gives the vectors of all `versions`, side by side."""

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

    load_versions = load

    def state(self) -> Bundle:
        return {"kind": self.kind, "revision": self.revision, "width": self.width}

    def embed(self, cells: Sequence[Cell]) -> tuple[np.ndarray, dict[int, str]]:
        """Return a unit vector for each cell, and the reason for each that got the stand-in."""
        faults = {n: one.reason for n, one in enumerate(cells) if isinstance(one, Unreadable)}
        vectors = np.zeros((len(cells), self.width))
        if readable := [n for n in range(len(cells)) if n not in faults]:
            found = self.function([cells[n] for n in readable])
            if np.shape(found) != (len(readable), self.width):  # numpy might broadcast it
                raise MDRLError(
                    f"The modality {self.kind!r} embedded {len(readable):,} cells as an array of "
                    f"the shape {np.shape(found)}. Each needs a row of {self.width} numbers, which "
                    "is its `width`."
                )
            vectors[readable] = found
        lengths, mark = np.linalg.norm(vectors, axis=1), stand_in(self.width)
        usable = np.isfinite(lengths) & (lengths > 0)
        for n in np.flatnonzero(~usable).tolist():
            faults.setdefault(
                n, "embedded as NaN or infinity" if lengths[n] else "embedded as zeros"
            )
        unit = (vectors / np.where(usable, lengths, 1)[:, None]).astype(np.float32)
        # A short vector can equal the stand-in, by which unreadable new rows are recognised.
        unit[(unit == mark).all(axis=1), 0] = np.nextafter(mark[0], np.float32(0))
        unit[~usable] = mark
        return unit, faults
