"""Decide whether to tune each backbone, by labels that the tuned backbone never saw.

Embedding all rows once for each fold would cost more than the rest of the run. So a fold embeds
only the labelled rows, and a linear model on them, the *head*, stands in for the blend.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from mdrl_scale.backbone.cells import Cell
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import PropagateSettings
from mdrl_scale.config.candidate import Candidate, SpaceChoice
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.embed import backbone_of
from mdrl_scale.data.content.footprint import check_tuning_memory
from mdrl_scale.data.rows import draw_among
from mdrl_scale.labels.labels import Labels
from mdrl_scale.methods import method_of
from mdrl_scale.methods.classifier import TrainingSet
from mdrl_scale.methods.logistic import Logistic
from mdrl_scale.methods.ridge import Ridge
from mdrl_scale.runtime.job import Job
from mdrl_scale.runtime.memory import loaded_bytes
from mdrl_scale.select.selector import EnsembleSelector, gains
from mdrl_scale.select.shift import shifted
from mdrl_scale.select.trial import Trial
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Target
from mdrl_scale.tuning import schedule

_STRENGTH = 0.1  # of the logistic head
_ENOUGH_ACCURACY = 0.98
_MEASURED_ROWS = {"text": 32, "image": 1}
_SOME_GAIN, _CLEAR_GAIN = (0.01, 0), (0.1, 1)  # as a share of the loss, and in standard errors


def judge_backbones(data: Dataset, rows: np.ndarray, selector: EnsembleSelector) -> list[Bundle]:
    """A collective: return a verdict on each text or image column, as `metrics.json` has it.

    `rows` are those that `selector` cross-validates. A backbone with no "rounds" stays frozen.
    """
    validation, verdicts = selector.validation, []
    budget = validation.config.backbone.budget_minutes
    loaded = loaded_bytes()  # now, as the memory that one backbone leaves behind is used again
    for content in data.content:
        judge = _Judge(data, content, rows, selector)
        facts = {"column": content.name, "name": judge.spec.name, "revision": judge.spec.revision}
        verdict = {**facts, "rounds": 0, **judge.verdict(budget, loaded)}
        if f"tuned_{judge.target.measures.name}" in verdict:  # its folds were tuned
            budget -= verdict["estimated_minutes"]
        verdicts.append(verdict)
    return verdicts


def with_tuned_backbones(trial: Trial, columns: list[str]) -> tuple[Trial, bool]:
    """A collective: return the trial of one round in which tuning takes the network's place.

    Also return whether the tuned vectors predict clearly better than the frozen ones.
    """
    selector, validation = trial.selector, trial.validation
    tried = [one for one in trial.search.candidates(1) if one in validation.scores]
    pool = [one for one in tried if not one.space.round] or tried  # a named network stays
    frozen = shifted(validation.job.ranks.agreed(selector.select(pool)), selector)
    trial = replace(trial, selections=[frozen], history=trial.history[:1])
    if not validation.count:
        return trial, False

    # The same members will run on the tuned features. Their blend with the heads gives them their
    # sharpness, and gives the run its held-out predictions.
    pool = pool if selector.blends else frozen.ensemble.members
    weight, target = sum(one.prior_weight for one in pool) / len(columns), validation.labels.target
    heads = [replace(_head(target, name, "tuned"), prior_weight=weight) for name in columns]
    both = replace(selector, blends=True, budget=None).select(pool + heads)
    both = validation.job.ranks.agreed(both)
    blend = frozen.ensemble.blend
    weights = blend.weights * both.ensemble.blend.weights.sum() / blend.weights.sum()
    ensemble = replace(frozen.ensemble, blend=replace(blend, weights=weights))
    tuned = replace(frozen, ensemble=ensemble, predictions=both.predictions, losses=both.losses)
    return replace(trial, selections=[tuned]), gains(frozen.losses, tuned.losses, *_CLEAR_GAIN)


def may_gain_later(
    frozen: np.ndarray, tuned: np.ndarray, accuracy: float, counts: np.ndarray
) -> bool:
    """Return whether to tune though the held-out losses, `frozen` and `tuned`, show no gain.

    Most of the gain comes from pseudo-labels, which no fold can afford to learn from. They are
    worth it if the column tells the classes apart mostly but not fully, and tuning does no harm.
    """
    halfway = (1 + counts.max() / counts.sum()) / 2
    return bool(halfway <= accuracy < _ENOUGH_ACCURACY) and not gains(tuned, frozen, *_CLEAR_GAIN)


class _Judge:
    """Judges the backbone of one column."""

    def __init__(
        self, data: Dataset, content: Content, rows: np.ndarray, selector: EnsembleSelector
    ) -> None:
        self.content, self.spec = content, backbone_of(data, content.name)
        self.selector, self.validation = selector, selector.validation
        self.config, self.job = self.validation.config, self.validation.job
        self.labels, self.target = self.validation.labels, self.validation.labels.target
        self.frozen = data.vectors[content.name][0]
        self.readable = rows[~self.frozen.unreadable[rows]]
        self.labelled = rows[self.labels.labelled]

    def verdict(self, budget: float, loaded: float) -> Bundle:
        """A collective: return the reason and any rounds, within a `budget` in minutes."""
        config, ranks, held_out = self.config, self.job.ranks, self.validation.held_out
        forced, self_trains = config.backbone.tune is True, "tuning_rounds" in self.target.steps
        rounds = config.rounds or (schedule.ROUNDS[config.effort] if self_trains else 1)
        if not self.content.modality.tunable:
            return {"reason": "it has no backbone to tune"}
        if config.backbone.tune is False:
            return {"reason": "backbone.tune is false"}
        if not len(self.readable):
            return {"reason": "the rows that it would learn from are empty"}
        if not self.validation.count:
            if not forced:
                return {"reason": "no class has a label to hold out"}
            self._check_memory(loaded)
            return {"rounds": max(rounds, 2), "reason": "as asked"}

        measured = draw_among(self.readable, _MEASURED_ROWS[self.content.kind], 0)
        content = self.content.borrowing(measured, self.job)
        costs = ranks.agreed(self._minutes(content.take(measured), rounds) if ranks.first else [])
        rounds = rounds if forced else sum(cost <= budget for cost in costs)
        facts: Bundle = {"estimated_minutes": costs[max(rounds, 1) - 1]}
        if not rounds:
            reason = f"tuning would take about {costs[0]:,.0f} min, over backbone.budget_minutes"
            return facts | {"reason": reason}
        self._check_memory(loaded)

        measure = self.target.measures.name
        facts[f"frozen_{measure}"], frozen = self._cross_validate("raw")
        facts[f"tuned_{measure}"], tuned = self._cross_validate("tuned")
        if forced:
            return facts | {"rounds": rounds, "reason": "as asked"}
        if ranks.agreed(gains(frozen, tuned, *_SOME_GAIN)):
            return facts | {"rounds": rounds, "reason": "held-out labels show a gain"}
        accuracy = facts[f"frozen_{measure}"]
        promising = self_trains and may_gain_later(frozen, tuned, accuracy, held_out.counts)
        if rounds > 1 and ranks.agreed(promising):
            return facts | {"rounds": rounds, "reason": "held-out labels show no clear harm"}
        return facts | {"reason": "held-out labels show no gain"}

    def _minutes(self, cells: list[Cell], most: int) -> list[float]:
        """Return the cost of judging and tuning, for each number of rounds from 1 to `most`."""
        content, config = self.content, self.config
        backbone = self.spec.load(self.job.device, config.trainer.mixed_precision)
        # With gradients, the counter would keep the activations of every piece.
        a_row = backbone.requires_grad_(False).operations(cells)
        pace = schedule.Pace.of(backbone, a_row, self.spec.has_trunk, self.job)
        sizes = self.labels, self.frozen.distinct.shape[0], self.validation.count
        work = partial(schedule.rows_of_work, content, *sizes, config)
        return [pace.minutes(*work(n)) for n in range(1, most + 1)]

    def _check_memory(self, loaded: float) -> None:
        content, config = self.content, self.config
        batch = schedule.on_labels(self.labels, content, config).batch_size
        check_tuning_memory(content, self.spec, self.readable, batch, loaded, config, self.job)

    def _cross_validate(self, kind: str) -> tuple[float, np.ndarray]:
        """Add a head to the candidates, and return its main measure and its held-out losses."""
        validation, head = self.validation, _head(self.target, self.content.name, kind)
        frozen, width = self.frozen[self.labelled], self.target.encoding.score_width
        scores = np.empty((len(validation.rows), width), np.float32)
        for fold in range(validation.count):
            shown, hidden = validation.among_labelled(fold)
            points = frozen if kind == "raw" else np.hstack([frozen, self._tuned(shown, frozen)])
            scores[validation.fold == fold] = _head_scores(points, shown, hidden)
        kept = self.target.collect([scores], width)
        scaler = self.target.link.scaler.fit(method_of(head), kept, validation.held_out, Ranks())
        validation.scores[head] = self.job.ranks.agreed(scaler(scores))
        predictions, losses = self.selector.alone(head)
        return self.selector.metrics(predictions, losses)[self.target.measures.name], losses

    def _tuned(self, shown: Labels, frozen: np.ndarray) -> np.ndarray:
        """A collective: return the labelled rows' vectors, after tuning on those `shown`."""
        content = self.content.borrowing(self.labelled, self.job).sample(self.labelled)
        trainer, upper = self.config.trainer, self.spec.has_trunk
        training = schedule.on_labels(self.labels, content, self.config, fold=True, upper=upper)

        def compute(job: Job) -> Bundle:
            from mdrl_scale.embed.tuning import tune

            backbone = self.spec.load(job.device, trainer.mixed_precision)
            cells = content.take(np.arange(len(shown)))
            tune(backbone, cells, shown.strata, frozen, training, trainer, job, shown.gaps)
            return {"vectors": backbone.embed(cells[job.ranks.local_rows(len(cells))])[0]}

        key = self.frozen.key, content.hashes, shown.key, training, self.job.seed
        return self.job.ranks.concatenate(self.job.stage("tune-fold", key, compute)["vectors"])


def _head(target: Target, column: str, kind: str) -> Candidate:
    """Return ridge regression where it serves the target, and otherwise logistic regression."""
    space = SpaceChoice(kind, "none", part=column)  # type: ignore[arg-type]
    if target.name in Ridge.targets:
        return Candidate(space, None, PropagateSettings(name=Ridge.name))
    return Candidate(space, None, PropagateSettings(name=Logistic.name), _STRENGTH)


def _head_scores(points: np.ndarray, shown: Labels, hidden: np.ndarray) -> np.ndarray:
    """Fit the head to the labels that are `shown`, and score the `hidden` rows."""
    if shown.target.name not in Ridge.targets:
        training = TrainingSet(points[shown.labelled], shown.values[shown.labelled], _STRENGTH)
        return Logistic().scores(points[hidden], Logistic().fit(training))
    scores = np.zeros((len(hidden), shown.target.encoding.score_width), np.float32)
    for columns, part in shown.target.encoding.parts(shown):
        if part.labelled.sum() > 1:
            training = TrainingSet(points[part.labelled], part.right_hand_side() * 1.0)
            scores[:, columns] = Ridge().scores(points[hidden], Ridge().fit_columns(training))
    return scores
