"""Look at a job's learned space through a sample of rows: measure it, and flatten it to draw."""

import numpy as np

from mdrl_scale.config.candidate import SpaceChoice
from mdrl_scale.data.rows import draw_among
from mdrl_scale.embed.guarantee import guarantee
from mdrl_scale.embed.quality import embedding_quality
from mdrl_scale.pipeline import Labelling
from mdrl_scale.report.outcome import Picture
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

_DIAGNOSED_ROWS, _PICTURED_ROWS = 1000, 3000


def embedding_facts(result: Labelling) -> Bundle | None:
    """Measure how well the network fits labels that it has seen. This is not its accuracy."""
    space, stages = _learned_space(result), result.fit.all_rows
    if space is None or "embedding_check" not in result.labels.target.steps:
        return None
    rows = _sample(result, _DIAGNOSED_ROWS, _DIAGNOSED_ROWS, seed=0)
    network, scaled = stages.networks[space.round], stages.features.scaled(space)[rows]
    strata = result.labels.take(rows).strata
    quality = embedding_quality(network.transform(scaled), strata)
    return {**quality, "guarantee": guarantee(network, scaled, strata)}


def picture(result: Labelling, job: Job) -> Picture:
    """A collective: project some rows on the two main axes of the raw and the learned space."""
    stages, labels = result.fit.all_rows, result.labels
    rows = _sample(result, _PICTURED_ROWS, _PICTURED_ROWS // 10, job.seed)
    raw, learned = stages.features.raw_space(stages.config.embed), _learned_space(result)
    values = job.ranks.take(result.predictions.values, rows, len(labels))
    return Picture(
        _flatten(stages.rows_in(raw).take(rows)),
        _flatten(stages.rows_in(learned).take(rows)) if learned else None,
        labels.target.encoding.strata(values),
        labels.take(rows).labelled,
    )


def _sample(result: Labelling, rows: int, labelled: int, seed: int) -> np.ndarray:
    """Draw that many of all rows, and that many labelled ones besides."""
    with_label = draw_among(np.flatnonzero(result.labels.labelled), labelled, seed)
    return np.union1d(result.data.draw(rows, seed), with_label)


def _learned_space(result: Labelling) -> SpaceChoice | None:
    return next((one.space.learned for one in result.fit.ensemble.members if one.space.round), None)


def _flatten(points: np.ndarray) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    left, lengths, _ = randomized_svd(points - points.mean(axis=0), 2, random_state=0)
    return np.pad(left * lengths, ((0, 0), (0, 2 - len(lengths))))
