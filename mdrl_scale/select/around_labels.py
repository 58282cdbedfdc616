"""Find the rows around the labels of small classes, of which a random draw holds too few."""

import numpy as np

from mdrl_scale.backend.arrays import to_host
from mdrl_scale.config import Config
from mdrl_scale.data.rows import blocks, stored_width
from mdrl_scale.embed.classes import RowsByClass
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.graph.reference import Reference
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.splits import place_in_class
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

_ADDED = 0.1  # of the draw's size, at most
_MOST_CENTRES = 1000  # labelled rows, with each of which every row is compared


def rows_around_labels(
    features: FeatureSet, labels: Labels, shares: np.ndarray, size: int, config: Config, job: Job
) -> np.ndarray:
    """A collective: return the unlabelled rows that should join a random draw of `size`.

    The rows that may be added are allotted evenly to the classes. A class is small if, by its
    `shares`, the graphs hold fewer than that. Its labels then take the rows that lie nearest.
    """
    if "class_shares" not in labels.target.steps:
        return np.empty(0, np.int64)
    allotted = _ADDED * size / len(shares)
    small = np.isin(labels.values, np.flatnonzero(shares * size + labels.counts < allotted))
    if not small.any():
        return np.empty(0, np.int64)
    by_class = RowsByClass(np.where(small, labels.values, -1))
    centres = by_class.at_most(_MOST_CENTRES, np.random.default_rng(job.seed))
    classes = labels.values[centres]
    quotas = (allotted / np.bincount(classes)[classes]).astype(int)
    raw = features.raw_space(config.embed)

    def find(job: Job) -> Bundle:
        space, is_open = features.space(raw, None), ~labels.labelled
        is_open[features.left_out] = False
        reference = Reference(space.on_device(features.rows[centres], "cpu"))
        found = [np.empty((0, 3))]
        for span in blocks(
            job.ranks.local_rows(len(labels)), max(stored_width(features.rows), 128)
        ):
            if job.stop.is_set():
                break
            points = space.on_device(features.rows[span], job.device)
            distances, nearest = map(to_host, reference.nearest(points, 1, job))
            block = np.column_stack([distances, nearest, np.arange(span.start, span.stop)])
            found = [_nearest_few([*found, block[is_open[span]]], quotas)]
        job.stop_if_asked()
        return {"rows": np.sort(_nearest_few(job.ranks.gather(found[0]), quotas)[:, 2]).astype(int)}

    key = features.key, features.left_out, labels.key, raw, centres, quotas, job.seed
    return job.stage("surround", key, find)["rows"]


def _nearest_few(tables: list[np.ndarray], quotas: np.ndarray) -> np.ndarray:
    """Keep each centre's quota of lines, which are (distance, centre, row), the nearest first."""
    lines = np.vstack(tables)
    lines = lines[np.argsort(lines[:, 0], kind="stable")]
    centres = lines[:, 1].astype(int)
    return lines[place_in_class(centres) < quotas[centres]]
