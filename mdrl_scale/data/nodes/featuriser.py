"""The vectors of a graph's nodes, by name. A node outside the graph has none."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from mdrl_scale.data.featuriser import Featuriser
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle

_NO_NEW_ROWS = (
    "The model was made from a graph with no features, so it cannot read new rows. Its own nodes "
    "are in the run's predictions.parquet, and task=explain takes them with no data.path. For new "
    "nodes, add their edges to data.edges and run task=label again."
)


@dataclass(frozen=True, eq=False)
class NodeFeaturiser(Featuriser):
    vectors: np.ndarray
    ids: pa.Array | None  # None: nodes are known by number
    input_names = id_name = None

    @property
    def width(self) -> int:
        return self.vectors.shape[1]

    @property
    def input_width(self) -> int:
        return self.width

    @property
    def table_width(self) -> int:
        return 0

    def stored_features(self, ids: list[str]) -> np.ndarray:
        index = RowIndex("the graph", len(self.vectors), self.ids)
        return self.vectors[index.find(pa.array(ids, pa.string()), lambda entry: "ids")]

    def describe(self, feature: int, value: float) -> tuple[str, str]:
        return f"coordinate {feature}", f"{value:.7g}"

    def check_reads_new_rows(self, *rows: Any, **named: Any) -> NoReturn:
        raise InputError(_NO_NEW_ROWS)

    transform = transform_matrix = transform_table = check_reads_new_rows

    def state(self) -> Bundle:
        ids: Any = self.ids
        if ids is not None:
            ids = ids.to_numpy() if pa.types.is_integer(ids.type) else ids.to_pylist()
        return {"kind": "nodes", "vectors": self.vectors, "ids": ids}

    @classmethod
    def from_state(cls, state: Bundle) -> "NodeFeaturiser":
        return cls(state["vectors"], None if state["ids"] is None else pa.array(state["ids"]))
