"""Keep of a finished run just what labelling new rows needs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdrl_scale.config.candidate import SpaceChoice
from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import blocks, draw_among, draw_rows
from mdrl_scale.graph.reference import Reference
from mdrl_scale.methods import method_of
from mdrl_scale.model.model import Examples, Model
from mdrl_scale.model.predictors import ModelPredictor, NeighbourPredictor, Predictor
from mdrl_scale.select.ensemble import Fit
from mdrl_scale.select.scaler import NormalisedScores
from mdrl_scale.targets import Scores
from mdrl_scale.trust.novelty import Novelty

_REFERENCE_ROWS = 100_000
_EXAMPLE_ROWS = 50_000


def build_model(data: Dataset, result: Fit, novelty: Novelty) -> Model:
    """A collective. Its `about` is left empty."""
    stages, target = result.stages, result.given
    job = stages.job
    labelled = draw_among(np.flatnonzero(target.labelled), _EXAMPLE_ROWS, job.seed)
    rows = np.union1d(draw_rows(len(target), _REFERENCE_ROWS, job.seed), labelled)
    main = stages.rows_in(result.ensemble.main.space.without_graph)
    numbers = labelled if isinstance(result.rows, slice) else result.rows[labelled]
    ids = data.ids_of(numbers).to_pylist()
    return Model(
        data.featuriser,
        main.space,
        list(_predictors(result, rows)),
        result.ensemble.blend,
        novelty,
        Examples(Reference(main.take(labelled)), target.take(labelled), list(map(str, ids))),
        {},
    )


def _predictors(result: Fit, rows: np.ndarray) -> Iterator[Predictor]:
    """Members with no model for a lone row share a predictor by space, which holds `rows`."""
    stages, ensemble, target = result.stages, result.ensemble, result.given
    by_space: dict[SpaceChoice, list[tuple[float, NormalisedScores]]] = {}
    weights = ensemble.blend.weights.tolist()
    for member, weight, scores in zip(ensemble.members, weights, result.scores, strict=True):
        model = stages.run(member).model
        if model is None or member.space.uses_graph:
            held = scores.scores.moved(lambda one: stages.job.ranks.take(one, rows, len(target)))
            members = by_space.setdefault(member.space.without_graph, [])
            members.append((weight, replace(scores, scores=held)))
        else:
            reads_points = method_of(member).reads == "points"
            space = stages.rows_in(member.space).space if reads_points else None
            yield ModelPredictor(space, model, scores.scaler, weight)
    for choice, members in by_space.items():
        spans = blocks(slice(0, len(rows)), 4 * target.width)
        sums = (sum(weight * scores[span] for weight, scores in members) for span in spans)
        summed = Scores.from_rows(sums, target.width, not target.has_classes)
        points = stages.rows_in(choice)
        yield NeighbourPredictor(points.space, Reference(points.take(rows)), summed)
