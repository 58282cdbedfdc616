"""`export=true`: the embedding and the graph, for numpy, scipy and PyTorch Geometric."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import GraphSettings
from mdrl_scale.data.rows import Rows, blocks
from mdrl_scale.embed.embedded_rows import embed_local_rows
from mdrl_scale.embed.space import ScaledRows, Space
from mdrl_scale.graph import Graph, build_graph
from mdrl_scale.output.results import EXPORTED
from mdrl_scale.pipeline import Labelling
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import atomic_file


def export(folder: Path, result: Labelling, job: Job) -> list[str]:
    """A collective: write the files, and return their names. One rank holds the whole graph."""
    points = result.fit.all_rows.rows_in(result.fit.ensemble.main.space).local()
    _write_points(folder / "embedding.npy", points, len(result.labels), job.ranks)
    weights = main_graph(result)
    if weights is None:
        job.warn("The run has no sparse graph to export.", "Use graph=knn and a graph solver.")
        return ["embedding.npy"]
    if job.ranks.first:
        with atomic_file(folder / "graph.npz") as partial:
            sp.save_npz(partial, weights, compressed=False)
        edges = weights.tocoo()
        for name, array in (
            ("edge_index", np.stack([edges.row, edges.col]).astype(np.int64)),
            ("edge_weight", edges.data),
        ):
            with atomic_file(folder / f"graph_{name}.npy") as partial:
                np.save(partial, array)
    return list(EXPORTED)


def main_graph(result: Labelling) -> sp.csr_matrix | None:
    """A collective: return the heaviest member's graph in input order, whole on the first rank."""
    main, stages = result.fit.ensemble.main, result.fit.all_rows
    return _in_input_order(stages.graph(main, stages.rows_in(main.space)), stages.job.ranks)


@dataclass(frozen=True)
class LaterGraph:
    """What one process needs to build the main graph of all rows. It does not copy the rows."""

    scaled: Rows
    space: Space
    settings: GraphSettings | None
    seed: int

    @classmethod
    def of(cls, result: Labelling) -> "LaterGraph":
        main = result.fit.ensemble.main
        space = result.fit.stages.rows_in(main.space).space
        scaled = ScaledRows(result.fit.all_rows.features.rows, space.scaling)
        return cls(scaled, space, main.graph, result.fit.all_rows.job.seed)

    def build(self, device: str) -> sp.csr_matrix | None:
        if self.settings is None:
            return None
        job = Job(device, self.seed)
        points = embed_local_rows(self.space, self.scaled, job)
        return _in_input_order(build_graph(points, self.settings, job), job.ranks)


def _write_points(path: Path, points: np.ndarray, rows: int, ranks: Ranks) -> None:
    """A collective: write every rank's local `points` to one file, a block of rows at a time."""
    spans = blocks(slice(0, rows), max(64, points.shape[1]))
    if not ranks.first:
        for _ in spans:  # it asks for no row, but must send its own
            ranks.take(points, np.arange(0), rows)
        return
    header = {"descr": "<f4", "fortran_order": False, "shape": (rows, points.shape[1])}
    with atomic_file(path) as partial, partial.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for span in spans:
            block = ranks.take(points, np.arange(span.start, span.stop), rows)
            file.write(block.astype("<f4").tobytes())


def _in_input_order(graph: Graph | None, ranks: Ranks) -> sp.csr_matrix | None:
    if graph is None or not sp.issparse(graph.weights):
        return None
    return graph.in_input_order(ranks)
