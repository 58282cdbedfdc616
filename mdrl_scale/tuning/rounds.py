"""Tune the backbones that the plan names: on the labels, and then in rounds on confident rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backbone.spec import probes_agree
from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.embed import backbone_of, sample_content, with_tuned
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.embed.self_training import Learner, self_train
from mdrl_scale.embed.training_config import TrainingConfig
from mdrl_scale.hints.evidence import add_votes
from mdrl_scale.hints.hints import Hints
from mdrl_scale.labels.labels import Labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.plan import Plan
from mdrl_scale.select.sample import selection_rows
from mdrl_scale.stages import Stages
from mdrl_scale.store import Bundle, content_key
from mdrl_scale.targets import Scores
from mdrl_scale.tuning import schedule


def tune_backbones(
    data: Dataset,
    features: FeatureSet,
    labels: Labels,
    trusted: Labels,
    plan: Plan,
    config: Config,
    job: Job,
) -> tuple[Dataset, list[Bundle]]:
    """A collective: return the rows with their tuned vectors, and the training curves.

    The rounds learn from `trusted`, on the sample that selection drew for `labels`, or on that of
    the hints. All rows are embedded once, at the end.
    """
    rounds = max((one["rounds"] for one in plan.backbones), default=0)
    if not rounds:
        return data, []
    rows = selection_rows(labels, data.edges, features.left_out, config, job.seed)[0]
    if hints := features.hints:
        rows = np.union1d(rows[labels.labelled[rows]], hints.rows)
        hints = hints.take(rows)
    votes = data.votes and data.votes.take(rows)
    sample = replace(sample_content(data, rows, job), votes=votes)
    backbones = _Backbones(sample, trusted.take(rows), hints, plan, config, job)
    self_train(backbones, rounds, job.ranks)
    return with_tuned(data, backbones.tuned, config, job), backbones.curves


@dataclass
class _Backbones(Learner):
    """The backbones of all columns. They learn the same labels, since one blend reads them all."""

    sample: Dataset
    labels: Labels
    hints: Hints | None
    plan: Plan
    config: Config
    job: Job
    tuned: dict[str, BackboneSpec] = field(default_factory=dict)  # by column
    curves: list[Bundle] = field(default_factory=list)

    def given(self) -> list[Labels]:
        return [self.labels]

    def train(self, round: int, labels: list[Labels]) -> None:
        for content, verdict in zip(self.sample.content, self.plan.backbones, strict=True):
            if round > verdict["rounds"]:
                continue
            name, upper = content.name, backbone_of(self.sample, content.name).has_trunk
            if round == 1:
                training = schedule.on_labels(self.labels, content, self.config, upper=upper)
            else:
                training = schedule.on_confident(len(self.labels), content, self.config, upper)
            start = self.tuned.get(name) or backbone_of(self.sample, name)
            found = self._tune(content, start, labels[0], training)
            self.tuned[name] = replace(start, tuned=found["weights"])
            self.curves.append({"name": f"{name}, round {round}", "history": found["history"]})

    def predict(self, round: int) -> list[Scores]:
        # Where the labels alone gained little, the frozen vectors teach as well, and are at hand.
        tuned = self.tuned if round > 1 or self.plan.tuned_teach else {}
        features = FeatureSet.of(with_tuned(self.sample, tuned, self.config, self.job), self.job)
        features = self.hints.joining(features, self.config.embed) if self.hints else features
        teacher = self.plan.ensembles[-1]
        found = teacher.predict(teacher.run(Stages(features, self.labels, self.config, self.job)))
        if self.hints and self.hints.confusions and self.sample.votes:
            votes = self.sample.votes.take(self.job.ranks.local_rows(len(self.labels)))
            add_votes(found, votes, self.hints.confusions)
        return [found]

    def _tune(
        self, content: Content, start: BackboneSpec, labels: Labels, training: TrainingConfig
    ) -> Bundle:
        """Run the `tune` stage of one column, and return its weights and its training curve."""
        frozen, rows = self.sample.vectors[content.name][0], np.flatnonzero(labels.labelled)
        own, trainer = labels.take(rows), self.config.trainer

        def compute(job: Job) -> Bundle:
            from mdrl_scale.embed.tuning import tune

            cells = content.borrowing(rows, job).take(rows)
            model = start.load(job.device, trainer.mixed_precision)
            history = tune(model, cells, own.strata, frozen[rows], training, trainer, job, own.gaps)
            return {"weights": model.tuned_weights(), "history": history} if job.ranks.first else {}

        backbones = self._format_2_keys(start, content, rows) or (frozen.key, start.key)
        key = *backbones, content.hashes[rows], own.key, training, self.job.seed
        return self.job.ranks.agreed(self.job.stage("tune", key, compute))

    def _format_2_keys(
        self, start: BackboneSpec, content: Content, rows: np.ndarray
    ) -> tuple[str, str] | None:
        """Return the keys of the frozen and the starting backbone, as format 2 had them.

        Its backbones had no `reading`. Tuning goes on from its checkpoints if it left vectors in
        the cache, and if it read these rows as they are read now. Otherwise this returns None.
        """
        job, mixed = self.job, self.config.trainer.mixed_precision
        start = replace(start, reading={}, probe=None)
        untuned = replace(start, tuned=None)
        key = content_key(untuned.key, mixed and job.device == "cuda")
        if job.cache is None or not job.ranks.agreed((job.cache / f"backbone-{key}").exists()):
            return None
        own = rows[job.ranks.local_rows(len(rows))]
        cells = content.borrowing(own, job).take(own)
        vectors = job.ranks.concatenate(untuned.load(job.device, mixed).embed(cells)[0])
        frozen = self.sample.vectors[content.name][0][rows]
        return (key, start.key) if job.ranks.agreed(probes_agree(vectors, frozen)) else None
