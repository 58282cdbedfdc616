"""Keep of a finished run just what labelling new rows needs."""

from dataclasses import replace

import numpy as np

from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import blocks, draw_rows
from mdrl_scale.model.model import Examples, Model
from mdrl_scale.model.novelty import Novelty
from mdrl_scale.model.voices import ModelVoice, NeighbourVoice, Reference, Voice, load_scorer
from mdrl_scale.select.candidate import SpaceChoice
from mdrl_scale.select.catalogue import raw_space
from mdrl_scale.select.evidence import Evidence
from mdrl_scale.select.recipe import Recipe
from mdrl_scale.select.scores import Scores
from mdrl_scale.select.workbench import Workbench
from mdrl_scale.store import Bundle

_REFERENCE_ROWS = 100_000
_NOVELTY_ROWS = 20_000
_EXAMPLE_ROWS = 50_000


def build_model(
    data: Dataset, recipe: Recipe, evidence: list[Evidence], bench: Workbench, about: Bundle
) -> Model:
    """A collective."""
    job, everything = bench.job, len(data.y)
    labelled = np.flatnonzero(data.y >= 0)
    labelled = labelled[draw_rows(len(labelled), _EXAMPLE_ROWS, job.seed)]
    rows = np.union1d(draw_rows(everything, _REFERENCE_ROWS, job.seed), labelled)

    voices: list[Voice] = []
    by_space: dict[SpaceChoice, list[tuple[float, Evidence]]] = {}
    for member, weight, heard in zip(recipe.members, recipe.blend.weights, evidence, strict=True):
        model, boosted = bench.answer(member).model, member.method.name == "boosted"
        if model is None or member.space.kind == "smoothed":
            scores = heard.scores.moved(lambda array: job.ranks.take(array, rows, everything))
            voiced = float(weight), replace(heard, scores=scores)
            by_space.setdefault(member.space.without_graph, []).append(voiced)
        else:
            space = None if boosted else bench.space(member.space)
            voices.append(
                ModelVoice(space, load_scorer(model, boosted), heard.reading, float(weight))
            )
    for choice, members in by_space.items():
        spans = blocks(slice(0, len(rows)), 4 * bench.classes)
        summed = (sum(weight * heard[span] for weight, heard in members) for span in spans)
        scores = Scores.from_rows(summed, bench.classes)  # type: ignore[arg-type]
        reference = Reference(bench.place(choice, rows))
        voices.append(NeighbourVoice(bench.space(choice), reference, scores))

    main = recipe.main.space.without_graph
    raw = raw_space(bench.config, bench.source)
    most = min(_NOVELTY_ROWS, 20_000_000 // data.features.shape[1] + 2000)
    seen = bench.source.features[draw_rows(everything, most, job.seed)]
    ids = labelled if data.ids is None else data.ids.take(labelled).to_pylist()
    return Model(
        data.encoding,
        data.classes,
        bench.space(main),
        voices,
        recipe.blend,
        recipe.share_ratio,
        Novelty.fit(bench.source.scalings.of(raw), seen, job),
        Examples(Reference(bench.place(main, labelled)), data.y[labelled], list(map(str, ids))),
        about,
    )
