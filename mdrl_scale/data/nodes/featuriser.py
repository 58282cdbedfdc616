"""The vectors of a graph's nodes, by name. A node outside the graph has none."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.featuriser_base import FeaturiserBase
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.rows import Rows
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle

NO_NEW_ROWS = (
    "The model was made from a graph with no features, so it cannot read new rows. Its own nodes "
    "are in the run's predictions.parquet, and task=explain takes them with no data.path. For new "
    "nodes, add their edges to data.edges and run task=label again."
)


@dataclass(frozen=True, eq=False)
class NodeFeaturiser(FeaturiserBase):
    vectors: np.ndarray
    ids: pa.Array | None  # None: nodes are known by number
    input_names = id_name = None

    @property
    def width(self) -> int:
        return self.vectors.shape[1]

    @property
    def input_width(self) -> int:
        return self.width

    def vectors_of(self, ids: list[str]) -> np.ndarray:
        index = RowIndex("the graph", len(self.vectors), self.ids)
        return self.vectors[index.find(pa.array(ids, pa.string()), lambda entry: "ids")]

    def describe(self, feature: int, value: float) -> tuple[str, str]:
        return f"coordinate {feature}", f"{value:.7g}"

    def transform(self, X: Any) -> Rows:
        raise InputError(NO_NEW_ROWS)

    def transform_matrix(self, matrix: Any, origin: object, place: Place) -> Rows:
        raise InputError(NO_NEW_ROWS)

    def transform_table(
        self, table: Table, reserved: Collection[str], settings: DataSettings
    ) -> Iterator[np.ndarray]:
        raise InputError(NO_NEW_ROWS)

    def state(self) -> Bundle:
        ids: Any = self.ids
        if ids is not None:
            ids = ids.to_numpy() if pa.types.is_integer(ids.type) else ids.to_pylist()
        return {"kind": "nodes", "vectors": self.vectors, "ids": ids}

    @classmethod
    def from_state(cls, state: Bundle) -> "NodeFeaturiser":
        return cls(state["vectors"], None if state["ids"] is None else pa.array(state["ids"]))
