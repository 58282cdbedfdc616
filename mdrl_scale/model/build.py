"""Keep of a finished run just what labelling new rows needs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdrl_scale.config.candidate import SpaceChoice
from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import blocks, draw_among, draw_rows
from mdrl_scale.fit import Fit
from mdrl_scale.graph.reference import Reference
from mdrl_scale.methods import method_of
from mdrl_scale.model.model import Examples, Model
from mdrl_scale.model.predictors import ModelPredictor, NeighbourPredictor, Predictor
from mdrl_scale.select.scaler import NormalisedScores
from mdrl_scale.trust.coverage import Coverage
from mdrl_scale.trust.label_mass import UnknownShare
from mdrl_scale.trust.novelty import Novelty

_REFERENCE_ROWS = 100_000
_EXAMPLE_ROWS = 50_000


def build_model(
    data: Dataset, fit: Fit, novelty: Novelty, coverage: Coverage, unknown: UnknownShare
) -> Model:
    """A collective: return the model, which has no student yet, and which no label has judged."""
    stages, labels = fit.stages, fit.given
    job = stages.job
    labelled = draw_among(np.flatnonzero(labels.labelled), _EXAMPLE_ROWS, job.seed)
    rows = np.union1d(draw_rows(len(labels), _REFERENCE_ROWS, job.seed), labelled)
    main = stages.rows_in(fit.ensemble.main.space.without_graph)
    numbers = labelled if isinstance(fit.rows, slice) else fit.rows[labelled]
    ids = data.ids_of(numbers).to_pylist()
    frozen = data.featuriser.frozen_columns
    return Model(
        data.featuriser,
        main.space,
        list(_predictors(fit, rows)),
        fit.ensemble.blend,
        replace(novelty, columns=frozen),
        replace(coverage, frozen=frozen, most_novelty=unknown.uncovered_from),
        Examples(Reference(main.take(labelled)), labels.take(labelled), list(map(str, ids))),
        {},
    )


def _predictors(fit: Fit, rows: np.ndarray) -> Iterator[Predictor]:
    """Yield a predictor for each member that has a model.

    The other members share one predictor for each space, which holds their scores of `rows`.
    """
    stages, ensemble, labels = fit.stages, fit.ensemble, fit.given
    by_space: dict[SpaceChoice, list[tuple[float, NormalisedScores]]] = {}
    weights = ensemble.blend.weights.tolist()
    for member, weight, scores in zip(ensemble.members, weights, fit.scores, strict=True):
        model = stages.run(member).model
        if model is None or member.space.uses_graph:
            held = scores.scores.gather(rows, len(labels), stages.job.ranks)
            members = by_space.setdefault(member.space.without_graph, [])
            members.append((weight, replace(scores, scores=held)))
        else:
            reads_points = method_of(member).reads == "points"
            space = stages.rows_in(member.space).space if reads_points else None
            yield ModelPredictor(space, model, scores.scaler, weight)
    for choice, members in by_space.items():
        spans = blocks(slice(0, len(rows)), 4 * labels.target.width)
        sums = (sum(weight * scores[span] for weight, scores in members) for span in spans)
        summed = labels.target.collect(sums)
        points = stages.rows_in(choice)
        yield NeighbourPredictor(points.space, Reference(points.take(rows)), summed)
