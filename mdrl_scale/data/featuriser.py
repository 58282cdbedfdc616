"""The interface through which whole rows, of any kind of input, become features."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mdrl_scale.config.backbone import BackboneSettings
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.records import Records
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.rows import Rows
from mdrl_scale.store import Bundle

if TYPE_CHECKING:
    from mdrl_scale.data.content.column import Content
    from mdrl_scale.data.content.embedder import Embedder
    from mdrl_scale.data.table.columns import Column


class Featuriser(ABC):
    """Turns rows into finite float32 features. It is fitted on a run and saved with its model.

    There is one each for a table, a wide sparse matrix, the nodes of a graph, and rows with
    *content*: columns of texts, images or any other `Modality`. Nothing outside asks which it has.
    The features of the *table*, which is all columns but the content, come first.
    """

    input_names: list[str] | None  # of the columns that it was fitted on; None for a matrix
    id_name: str | None  # of the column that held the ids

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features."""

    @property
    @abstractmethod
    def input_width(self) -> int:
        """The number of columns that it was fitted on."""

    @abstractmethod
    def describe(self, feature: int, value: float) -> tuple[str, str]:
        """Return a feature's name and a value of it as the user would write it, for messages."""

    @abstractmethod
    def transform(self, X: Any) -> Rows:
        """Return the features of new rows that are in memory."""

    @abstractmethod
    def transform_matrix(self, matrix: Any, origin: object, place: Place) -> Rows:
        """Return the features of a matrix. Errors name it by `origin`, and a row by `place`."""

    @abstractmethod
    def transform_table(
        self, table: Table, reserved: Collection[str], settings: DataSettings
    ) -> Iterator[Any]:
        """Check a table's columns now, and return its features in blocks that are read lazily."""

    def transform_records(self, records: Records) -> Rows:
        """Return the features of rows that came as JSON. It opens nothing that they name."""
        self.check_reads_new_rows()
        raise NotImplementedError

    @property
    def record_schema(self) -> dict[str, Bundle]:
        """The JSON Schema of each column that `transform_records` needs."""
        return {}

    @abstractmethod
    def state(self) -> Bundle:
        """Return what `load_featuriser` restores it from."""

    # The table

    @property
    def table_width(self) -> int:
        """The number of features that come from the table."""
        return self.width

    @property
    def table_names(self) -> list[str]:
        """The names of the table's columns, with those that were dropped."""
        return self.input_names or []

    @property
    def table_columns(self) -> list["Column"]:
        """The table's columns that were kept. A matrix of plain numbers has none."""
        return []

    @property
    def table_features(self) -> dict[str, np.ndarray]:
        """The positions of the features that each of `table_columns` became, by its name."""
        return {}

    # The content

    @property
    def embedders(self) -> dict[str, "Embedder"]:
        """The embedder of each column of content, by the column's name."""
        return {}

    @property
    def spans(self) -> dict[str, slice]:
        """The slice of features of each column of content and of the table. Empty if no content."""
        return {}

    @property
    def ngram_spans(self) -> dict[str, slice]:
        """The slice of features of each text column's n-grams. They come after all of `spans`."""
        return {}

    @property
    def columns_by_kind(self) -> dict[str, list[str] | None]:
        """The estimator's parameters that name the content, such as `text`, if there is any."""
        return {}

    @property
    def frozen_columns(self) -> np.ndarray | None:
        """The positions of the features of the table and the frozen backbones, or None for all."""
        return None

    def moved(self, settings: BackboneSettings) -> Self:
        """Return this with its backbones, if it has any, from the places that `settings` names."""
        return self

    def ready(self, device: str, mixed_precision: bool = True) -> Self:
        """Return this with its backbones, if it has any, loaded on the device."""
        return self

    def beside_vectors(self, table: np.ndarray, cells: Sequence[list[Any]]) -> np.ndarray:
        """Embed the `cells` of each content column, and append them to the `table`'s features."""
        return table

    def unreadable(self, block: Any) -> Any:
        """Return a mask of the rows that lack content on which the model relies."""
        return np.zeros(block.shape[0], bool)

    def partly_read(self, block: Any) -> Any:
        """Return a mask of the rows that have a cell of which only the start was read."""
        return np.zeros(block.shape[0], bool)

    # Rows that only the run itself could featurise

    def check_reads_new_rows(self) -> None:  # noqa: B027
        """Raise an `InputError` if it can featurise no rows but those of its run."""

    def stored_features(self, ids: list[str]) -> np.ndarray | None:
        """Return the features of some rows of its run, or None if they are not stored."""
        return None


@dataclass(frozen=True)
class Features:
    """A fitted featuriser with the features of its rows. `Dataset` describes the fields."""

    rows: Rows
    featuriser: Featuriser
    key: str
    notes: list[str] = field(default_factory=list)
    sparse: Any = None
    warnings: list[tuple[str, str]] = field(default_factory=list)
    variant: str = ""
    content: Sequence["Content"] = ()
