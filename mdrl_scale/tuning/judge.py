"""Whether to tune each backbone, judged on labels that the tuned backbone never saw.

Embedding all rows once for each fold would cost more than the rest of the run. So a fold embeds
only the labelled rows, and a linear model on them stands in for the blend.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import PropagateSettings
from mdrl_scale.config.candidate import Candidate, SpaceChoice
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.embed import backbone_of
from mdrl_scale.data.content.footprint import check_tuning_memory, load_for_trial
from mdrl_scale.data.rows import draw_among
from mdrl_scale.labels.labels import Labels
from mdrl_scale.methods import method_of
from mdrl_scale.methods.classifier import TrainingSet
from mdrl_scale.methods.logistic import Logistic
from mdrl_scale.methods.ridge import Ridge
from mdrl_scale.runtime.job import Job
from mdrl_scale.runtime.memory import loaded_bytes
from mdrl_scale.select.selector import EnsembleSelector, Selection, gains
from mdrl_scale.store import Bundle
from mdrl_scale.tuning import schedule

_STRENGTH = 0.1
_ENOUGH = 0.98  # held-out accuracy
_MEASURED_ROWS = {"text": 32, "image": 1}
_SOME_GAIN, _CLEAR_GAIN = (0.01, 0), (0.1, 1)  # of the loss, and in standard errors


@dataclass(frozen=True)
class TuningJudge:
    """Every method is a collective."""

    data: Dataset
    rows: np.ndarray  # those of the sample, among all
    selector: EnsembleSelector

    def verdicts(self) -> list[Bundle]:
        """For each column of content, as `metrics.json` has it. With no rounds it stays frozen."""
        config, found = self.selector.validation.config, []
        left = config.backbone.budget_minutes
        loaded = loaded_bytes()  # now, as what a backbone's trial leaves behind is used again
        for content in self.data.content:
            spec = backbone_of(self.data, content.name)
            facts = {"column": content.name, "name": spec.name, "revision": spec.revision}
            found.append({**facts, "rounds": 0, **self._verdict(content, left, loaded)})
            judged = f"tuned_{self.selector.validation.labels.target.measures.name}" in found[-1]
            left -= found[-1].get("estimated_minutes", 0) * judged
        return found

    def with_tuned(self, frozen: Selection, pool: list[Candidate], names: list[str]) -> Selection:
        """The same members will run on the tuned features. They get the sharpness, and the run
        gets the held-out predictions, of their blend with the stand-ins."""
        if not self.selector.validation.count:
            return frozen
        weight = sum(one.prior_weight for one in pool) / len(names)
        heads = [replace(self._head(name, "tuned"), prior_weight=weight) for name in names]
        both = replace(self.selector, blends=True, budget=None).select(pool + heads)
        both = self.selector.validation.job.ranks.agreed(both)
        blend = frozen.ensemble.blend
        weights = blend.weights * both.ensemble.blend.weights.sum() / blend.weights.sum()
        ensemble = replace(frozen.ensemble, blend=replace(blend, weights=weights))
        return replace(frozen, ensemble=ensemble, predictions=both.predictions, losses=both.losses)

    @staticmethod
    def teaches_better(frozen: Selection, tuned: Selection) -> bool:
        return len(frozen.losses) > 0 and gains(frozen.losses, tuned.losses, *_CLEAR_GAIN)

    def _verdict(self, content: Content, budget: float, loaded: float) -> Bundle:
        validation = self.selector.validation
        config, job = validation.config, validation.job
        rounds, forced = schedule.most_rounds(config), config.backbone.tune is True
        labels = validation.held_out
        if (
            "tuning_rounds" not in labels.target.steps
        ):  # no fold can tell if guesses would teach well
            rounds = config.rounds or 1
        if config.backbone.tune is False:
            return {"reason": "backbone.tune is false"}
        if self.data.vectors[content.name][0].unreadable[self.rows].all():
            return {"reason": "the rows that it would learn from are empty"}
        if not validation.count:
            if not forced:
                return {"reason": "no class has a label to hold out"}
            self._check_memory(content, loaded)
            return {"rounds": max(rounds, 2), "reason": "as asked"}
        costs = job.ranks.agreed(self._minutes(content, rounds) if job.ranks.first else [])
        rounds = rounds if forced else sum(cost <= budget for cost in costs)
        facts: Bundle = {"estimated_minutes": costs[max(rounds, 1) - 1]}
        if not rounds:
            reason = f"tuning would take about {costs[0]:,.0f} min, over backbone.budget_minutes"
            return facts | {"reason": reason}
        self._check_memory(content, loaded)
        losses = {}
        for kind, name in ("raw", "frozen"), ("tuned", "tuned"):
            head = self._head(content.name, kind)
            validation.scores[head] = job.ranks.agreed(self._held_out(content, kind))
            predictions, losses[name] = self.selector.alone(head)
            measures = labels.target.measures
            found = measures.of_candidate(labels, predictions, losses[name])
            facts[f"{name}_{measures.name}"] = found[measures.name]
        if forced:
            return facts | {"rounds": rounds, "reason": "as asked"}
        if job.ranks.agreed(gains(losses["frozen"], losses["tuned"], *_SOME_GAIN)):
            return facts | {"rounds": rounds, "reason": "held-out labels show a gain"}
        promising = "tuning_rounds" in labels.target.steps and may_gain_later(
            losses["frozen"], losses["tuned"], facts["frozen_accuracy"], labels.counts
        )
        if rounds > 1 and job.ranks.agreed(promising):
            return facts | {"rounds": rounds, "reason": "held-out labels show no clear harm"}
        return facts | {"reason": "held-out labels show no gain"}

    def _minutes(self, content: Content, most: int) -> list[float]:
        """For each number of rounds."""
        validation = self.selector.validation
        config, job = validation.config, validation.job
        cells = content.take(draw_among(self._readable(content), _MEASURED_ROWS[content.kind], 0))
        backbone = load_for_trial(backbone_of(self.data, content.name))
        # With gradients, the counter would keep the activations of every piece.
        a_row = backbone.requires_grad_(False).operations(cells)
        work = partial(schedule.rows_of_work, content, validation.labels, validation.count)
        return [schedule.minutes(a_row * work(n + 1, config), config, job) for n in range(most)]

    def _check_memory(self, content: Content, loaded: float) -> None:
        validation, spec = self.selector.validation, backbone_of(self.data, content.name)
        config, job = validation.config, validation.job
        batch = schedule.on_labels(validation.labels, content, config).batch_size
        check_tuning_memory(content, spec, self._readable(content), batch, loaded, config, job)

    def _readable(self, content: Content) -> np.ndarray:
        return self.rows[~self.data.vectors[content.name][0].unreadable[self.rows]]

    def _held_out(self, content: Content, kind: str) -> np.ndarray:
        """The stand-in's normalised scores for the rows that are held out."""
        validation, labelled = self.selector.validation, self._labelled
        labels, places = (
            validation.labels.take(labelled),
            np.searchsorted(labelled, validation.rows),
        )
        frozen = self.data.vectors[content.name][0][self.rows[labelled]]
        own = content.sample(self.rows[labelled]) if kind == "tuned" else None
        scores = np.empty((len(places), labels.target.encoding.score_width), np.float32)
        for fold in range(validation.count):
            hidden = places[validation.fold == fold]
            shown, points = labels.hide(hidden), frozen
            if own is not None:
                points = np.hstack([frozen, self._tuned_vectors(own, shown, frozen)])
            scores[validation.fold == fold] = _linear_scores(points, shown, hidden)
        method, kept = (
            method_of(self._head(content.name, kind)),
            labels.target.collect([scores], scores.shape[1]),
        )
        return labels.target.link.scaler.fit(method, kept, validation.held_out, Ranks())(scores)

    def _tuned_vectors(self, content: Content, labels: Labels, frozen: np.ndarray) -> np.ndarray:
        config, job = self.selector.validation.config, self.selector.validation.job
        spec = backbone_of(self.data, content.name)
        training = schedule.on_labels(self.selector.validation.labels, content, config, fold=True)

        def compute(job: Job) -> Bundle:
            from mdrl_scale.embed.tuning import tune

            backbone = spec.load(job.device, config.trainer.mixed_precision)
            cells = content.take(np.arange(len(labels)))
            tune(backbone, cells, labels.strata, frozen, training, config.trainer, job, labels.gaps)
            return {"vectors": backbone.embed(cells[job.ranks.local_rows(len(cells))])[0]}

        frozen_key = self.data.vectors[content.name][0].key
        key = frozen_key, content.hashes, labels.key, training, job.seed
        return job.ranks.concatenate(job.stage("tune-fold", key, compute)["vectors"])

    def _head(self, name: str, kind: str) -> Candidate:
        space = SpaceChoice(kind, "none", part=name)  # type: ignore[arg-type]
        if not self.selector.validation.labels.target.encoding.one_hot:
            return Candidate(space, None, PropagateSettings(name=Ridge.name))
        return Candidate(space, None, PropagateSettings(name=Logistic.name), _STRENGTH)

    @property
    def _labelled(self) -> np.ndarray:
        return np.flatnonzero(self.selector.validation.labels.labelled)


def may_gain_later(
    frozen: np.ndarray, tuned: np.ndarray, accuracy: float, counts: np.ndarray
) -> bool:
    """Most of the gain comes from confident rows, which no fold can afford to learn from.

    They are worth learning from if the column mostly tells the classes apart, but not yet fully,
    and the losses do not speak clearly against tuning.
    """
    halfway = (1 + counts.max() / counts.sum()) / 2
    return bool(halfway <= accuracy < _ENOUGH) and not gains(tuned, frozen, *_CLEAR_GAIN)


def _linear_scores(points: np.ndarray, shown: Labels, hidden: np.ndarray) -> np.ndarray:
    if shown.target.encoding.one_hot:
        training = TrainingSet(points[shown.labelled], shown.values[shown.labelled], _STRENGTH)
        return Logistic().scores(points[hidden], Logistic().fit(training))
    scores = np.zeros((len(hidden), shown.target.encoding.score_width), np.float32)
    for columns, part in shown.target.encoding.parts(shown):
        if part.labelled.sum() > 1:
            training = TrainingSet(points[part.labelled], part.right_hand_side() * 1.0)
            scores[:, columns] = Ridge().scores(points[hidden], Ridge().fit_columns(training))
    return scores
