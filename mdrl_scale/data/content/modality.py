"""The interface and the registry of modalities, each of which handles one kind of cell."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
import xxhash

from mdrl_scale.backbone.cells import EMPTY, Cell, Unreadable
from mdrl_scale.config import Config, DataSettings
from mdrl_scale.data.content.embedder import Embedder, FunctionEmbedder
from mdrl_scale.data.formats.cells import is_nothing, python_values
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle, content_key

if TYPE_CHECKING:
    from PIL.Image import Image

    from mdrl_scale.data.content.column import Content
    from mdrl_scale.data.dataset import Dataset

SAMPLE = 200  # the first values of a column, by which it is recognised
_LEAST_SHARE = 0.3  # of those that are not missing


class Modality(ABC):
    """Recognises, reads, embeds and shows one kind of cell, such as a text or an image.

    A new one sets `name` and `width`, defines `recognises`, `read` and `embed`, and is given to
    `register`. Caching, sharing the work among ranks, and storing then come with it.

    Examples
    --------
    >>> class Colours(Modality):
    ...     name, width = "colour", 4
    ...     def recognises(self, value):
    ...         return isinstance(value, str) and value.startswith("#") and len(value) == 7
    ...     def read(self, value, folder):
    ...         return bytes.fromhex(value[1:]) if self.recognises(value) else Unreadable("odd")
    ...     def embed(self, cells):
    ...         return np.array([[*cell, 255] for cell in cells])
    >>> Colours().cells(np.array(["#ff0000", "NA"], object))
    [b'\\xff\\x00\\x00', Unreadable(reason='empty')]
    """

    name: str  # a singular noun, for messages. Models store it
    width: int  # of the vectors that `embed` returns
    revision = "1"  # to be changed whenever `embed` does, which renews the cached vectors
    shown_as: Literal["text", "image"] = "text"  # what `show` returns
    in_files = False  # a value may be a file's path, so a row is known by that file's bytes
    # `data.NAME` names its columns, and they are guessed only where there is no other feature.
    # With no such setting, every column that it recognises is used.
    has_setting = False
    tunable = False  # its embedder is a `BackboneSpec`, which labels can fine-tune
    caption = "{}"  # the phrase for a cell of some class, from that class's name
    block_rows = 1024  # the fewest in a cached block of vectors
    rows_at_once = 1024  # new rows that are held in memory together

    # Reading

    @abstractmethod
    def recognises(self, value: Any) -> bool:
        """Return whether a value, as a file or a data frame holds it, is of this kind."""

    @abstractmethod
    def read(self, value: Any, folder: Path | None) -> Cell:
        """Return the cell of a value that is not missing, or an `Unreadable` with the reason.

        `folder` is that of the value's file, from which a relative path starts.
        """

    def is_column(self, sample: Iterable[Any]) -> bool:
        """Return whether a column that starts with these values is of this kind."""
        present = (one for one in sample if not isinstance(one, float | None))
        values = [one for one in present if not isinstance(one, str) or one.strip()]
        return bool(values) and sum(map(self.recognises, values)) >= _LEAST_SHARE * len(values)

    def is_list(self, sample: Sequence[Any]) -> bool:
        """Return whether a plain list that is given as all of X, and starts so, is of this kind."""
        return self.is_column(sample)

    def named(self, settings: DataSettings) -> Any:
        """Return the value of the setting that names its columns, or None."""
        return getattr(settings, self.name) if self.has_setting else None

    def cells(self, values: pa.Array | np.ndarray, folder: Path | None = None) -> list[Cell]:
        """Read a run of values."""

        def cell(value: Any) -> Cell:
            if isinstance(value, Unreadable):
                return value
            return EMPTY if is_nothing(value) else self.read(value, folder)

        return list(map(cell, python_values(values)))

    def hash(self, cell: Cell) -> int:
        """Return a hash that is equal for copies of a cell, wherever they are stored."""
        if isinstance(cell, Unreadable):
            return xxhash.xxh3_64_intdigest(cell.reason.encode(), seed=1)
        data = cell if isinstance(cell, str | bytes) else content_key(cell)
        return xxhash.xxh3_64_intdigest(data.encode() if isinstance(data, str) else data)

    # Embedding

    def embed(self, cells: list[Cell]) -> np.ndarray:
        """Return a row of `width` numbers for each readable cell. It is then scaled to length 1."""
        raise NotImplementedError

    def check_settings(self, config: Config, job: Job) -> None:  # noqa: B027
        """A collective: refuse settings that cannot work, before a large table is read."""

    def prepare(
        self, columns: list["Content"], data: "Dataset", config: Config, job: Job
    ) -> tuple[list[Embedder], list[str]]:
        """A collective: return an embedder for each of its columns, and notes for the user."""
        notes = [f"Read {one.name!r} as {self.name}s." for one in columns]
        embedder = FunctionEmbedder(self.name, self.revision, self.width, self.embed)
        return [embedder] * len(columns), notes

    def restore(self, state: Bundle) -> Embedder:
        """Return the embedder whose `state()` a model stored."""
        if (state["revision"], state["width"]) != (self.revision, self.width):
            raise InputError(
                f"The model reads {self.name}s as revision {state['revision']} did, with "
                f"{state['width']} numbers each, and this is revision {self.revision}, with "
                f"{self.width}. Label the rows again."
            )
        return FunctionEmbedder(self.name, self.revision, self.width, self.embed)

    def reads_phrases(self, data: "Dataset", config: Config, job: Job) -> bool:
        """A collective: return whether it will have a `phrase_embedder`, and embed nothing."""
        return False

    def phrase_embedder(self, frozen: Embedder, width: int, device: str) -> Embedder | None:
        """Return what embeds short texts in the space of a column's `frozen` embedder, or None."""
        return None

    def working_bytes(self, content: "Content", job: Job) -> dict[str, float]:
        """Return the bytes that preparing cells for a backbone takes, by the name of each step."""
        return {}

    def advice(self, reasons: Sequence[str], embedder: Embedder, all_unreadable: bool) -> str:
        """Return advice on cells that are unreadable for the `reasons`, with a space in front."""
        return " If the column holds something else, name it in data.categorical or data.ignore."

    # Showing

    def as_written(self, values: pa.Array) -> pa.Array:
        """Return what stands for the values in `review.csv`, if they are not text already."""
        return values

    def show(self, cell: Cell, side: int, reading: Bundle) -> "str | Image | None":
        """Return what the review page and the report show of a readable cell.

        That is a text, or None for the text as it was written. If `shown_as` is "image", it is an
        image, which is then shrunk to `side` pixels, or None if there is none. `reading` is
        that of the column's embedder.
        """
        return None


MODALITIES: dict[str, Modality] = {}


def register(modality: Modality) -> None:
    """Make a modality known to this process. Its guess goes before those of earlier ones.

    Further ranks and the trials of a sweep are new processes, which know only the modalities that
    `data/__init__.py` registers.
    """
    if modality.name in MODALITIES:
        raise ValueError(f"There already is a modality named {modality.name!r}.")
    MODALITIES[modality.name] = modality


def modality_of(kind: str) -> Modality:
    if kind not in MODALITIES:
        raise InputError(
            f"The model reads {kind}s, which are not known here. Import the module that registers "
            "them, or install a newer mdrl-scale."
        )
    return MODALITIES[kind]


def candidates(is_last_resort: bool) -> list[Modality]:
    """Return the modalities that may claim a column which no setting names, in order of priority.

    Those with a setting may only as a last resort, where the rows have no other feature.
    """
    return [one for one in reversed(MODALITIES.values()) if is_last_resort or not one.has_setting]


def guess(sample: Sequence[Any], among: Iterable[Modality]) -> Modality | None:
    """Return the first of some modalities that recognises a column by its first values."""
    return next((one for one in among if one.is_column(sample)), None)
