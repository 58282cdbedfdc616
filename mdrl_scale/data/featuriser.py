"""Raw columns to rows of numbers. A new kind of input is a `Featuriser` and an entry in `KINDS`."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, Protocol

import numpy as np

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.content.featuriser import ContentFeaturiser
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.nodes.featuriser import NodeFeaturiser
from mdrl_scale.data.rows import Rows
from mdrl_scale.data.table.featuriser import TabularFeaturiser
from mdrl_scale.data.table.sparse import SparseFeaturiser
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle


class Featuriser(Protocol):
    """Fitted on a run's rows and saved with its model. Features are finite float32."""

    @property
    def input_names(self) -> list[str] | None:
        """The columns that it was fitted on, or None for a plain matrix."""

    @property
    def id_name(self) -> str | None:
        """The column that held the ids of those rows."""

    @property
    def input_width(self) -> int: ...

    @property
    def width(self) -> int: ...

    def describe(self, feature: int, value: float) -> tuple[str, str]:
        """For messages: a feature's name, and a value of it as the user wrote it."""

    def transform(self, X: Any) -> Rows:
        """New rows in memory."""

    def transform_matrix(self, matrix: Any, origin: object, place: Place) -> Rows:
        """A dense or sparse matrix. Errors name it by `origin`, and a row by `place`."""

    def transform_table(
        self, table: Table, reserved: Collection[str], settings: DataSettings
    ) -> Iterator[np.ndarray]:
        """Checks the columns when called, and reads a batch for each block that is asked for."""

    @property
    def frozen_columns(self) -> np.ndarray | None: ...

    def moved(self, settings: Any) -> "Featuriser": ...

    def ready(self, device: str, mixed_precision: bool = True) -> "Featuriser": ...

    def unreadable(self, block: Any) -> Any: ...

    def partly_read(self, block: Any) -> Any: ...

    def state(self) -> Bundle:
        """With its key in `KINDS` under "kind"."""


KINDS: dict[str, Callable[[Bundle], Featuriser]] = {
    "tabular": TabularFeaturiser.from_state,
    "sparse": lambda state: SparseFeaturiser(**state),
    "content": ContentFeaturiser.from_state,
    "nodes": NodeFeaturiser.from_state,
}


def load_featuriser(state: Bundle) -> Featuriser:
    state = dict(state)
    kind = state.pop("kind", "tabular")  # format 1 stores no kind for a table
    if kind not in KINDS:
        raise InputError(f"The model reads {kind!r} input, which needs a newer mdrl-scale.")
    return KINDS[kind](state)
