"""`task=cluster`: the communities of the graph, with labels or with none."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from mdrl_scale.cluster.communities import NO_CLUSTER
from mdrl_scale.cluster.describe import MOST_DESCRIBED, describe_clusters
from mdrl_scale.cluster.find import Clustering, cluster_rows
from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import blocks
from mdrl_scale.load.reading import read_data
from mdrl_scale.metrics.facts import data_facts
from mdrl_scale.output.tables import parquet_writer
from mdrl_scale.report.clusters import are_arbitrary, closing_lines
from mdrl_scale.report.next_step import after_clustering
from mdrl_scale.report.outcome import Example, Outcome
from mdrl_scale.report.words import counted
from mdrl_scale.review.excerpts import Excerpt, read_excerpts
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

CLUSTERS = "clusters.parquet"
_SIDE, _CHARACTERS, _CELLS = 96, 300, 8


def run(config: Config, job: Job) -> Outcome:
    data, folder = read_data(config, job, need_labels=False), Path(config.output)
    clustering = cluster_rows(data, config, job)
    job.stop_if_asked()
    with job.clock.measure("report"):
        metrics = {"data": data_facts(data), **clustering.facts, "files": [CLUSTERS]}
        metrics["clustering"] |= _scores(data, clustering.clusters)
        _warn(metrics["clustering"], job)
        examples = _examples(data, clustering, config, job)
        if job.ranks.first:
            metrics["clusters"] = describe_clusters(data, clustering, job.seed)
            metrics["text"] = closing_lines(metrics)
    job.stop_if_asked()
    if job.ranks.first:
        with job.clock.measure("write"):
            # While metrics.json is absent, the folder is between two runs.
            (folder / "metrics.json").unlink(missing_ok=True)
            _write(folder / CLUSTERS, data, clustering.clusters)
    return Outcome(metrics, examples=examples, step=after_clustering(metrics, config))


def _write(path: Path, data: Dataset, clusters: np.ndarray) -> None:
    def table(span: slice) -> pa.Table:
        return pa.table({"id": data.ids_of(span), "cluster": clusters[span]})

    with parquet_writer(path, table(slice(0, 1)).schema) as write:
        for span in blocks(slice(0, len(clusters)), 16):
            write(table(span))


def _scores(data: Dataset, clusters: np.ndarray) -> Bundle:
    """Count the rows in no cluster, and score the unlabelled rows against their true classes."""
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    found: Bundle = {"rows_in_no_cluster": int((clusters == NO_CLUSTER).sum())}
    if data.truth is None or "embedding_check" not in data.labels.target.steps:
        return found
    if (scored := (data.truth >= 0) & ~data.labels.labelled).any():
        pair = data.truth[scored], clusters[scored]
        found |= {"nmi": normalized_mutual_info_score(*pair), "ari": adjusted_rand_score(*pair)}
    return found


def _warn(facts: Bundle, job: Job) -> None:
    if lost := facts["rows_in_no_cluster"]:
        job.warn(
            f"No cluster holds {counted(lost, 'row')}, for want of an edge or a readable input.",
            f"Their `cluster` is {NO_CLUSTER}. Mend them, or leave them out.",
        )
    if are_arbitrary(facts):
        job.warn(
            "The rows fall into no clear groups, so the borders of these clusters are arbitrary.",
            "Leave out columns that do not matter (data.ignore), or label a few rows.",
        )


def _examples(data: Dataset, clustering: Clustering, config: Config, job: Job) -> list[Example]:
    """A collective: return the content of each cluster's typical rows."""
    typical = clustering.typical[:MOST_DESCRIBED]
    sides = dict.fromkeys(np.concatenate(typical).tolist(), _SIDE)
    excerpts = read_excerpts(sides, data, config.data, job)

    def texts(excerpt: Excerpt) -> list[str]:
        cells = [(name, excerpts.columns[name], cell) for name, cell in excerpt.cells.items()]
        plain = [f"{name}: {cell}" for name, kind, cell in cells if cell and kind == "plain"]
        own = [cell for _, kind, cell in cells if cell and kind == "text"]
        return [text[:_CHARACTERS] for text in (*own, ", ".join(plain[:_CELLS])) if text]

    return [
        Example(
            str(number),
            str(name),
            1.0,
            texts(excerpts.of(row)),
            [small for small in excerpts.of(row).pictures.values() if small],
        )
        for number, rows in enumerate(typical)
        for row, name in zip(rows.tolist(), data.ids_of(rows).to_pylist(), strict=True)
    ]
