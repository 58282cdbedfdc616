"""Tune the backbones that the plan names: on the labels, and then in rounds on confident rows."""

from dataclasses import replace

import numpy as np

from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backbone.spec import probes_agree
from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.embed import backbone_of, sample_content, with_tuned
from mdrl_scale.data.content.vectors import Vectors
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.embed.training_config import TrainingConfig
from mdrl_scale.labels.labels import CONFIDENT_SHARE, Labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.plan import Plan
from mdrl_scale.select.sample import selection_rows
from mdrl_scale.stages import Stages
from mdrl_scale.store import Bundle, content_key
from mdrl_scale.tuning import schedule


def tune_backbones(
    data: Dataset,
    left_out: np.ndarray,
    labels: Labels,
    trusted: Labels,
    plan: Plan,
    config: Config,
    job: Job,
) -> tuple[Dataset, list[Bundle]]:
    """A collective: the rows with their tuned vectors, and the training curves.

    Rounds learn from `trusted`, on the sample that selection drew for `target`. All rows are
    embedded once, at the end.
    """
    rounds = {one["column"]: one["rounds"] for one in plan.backbones if one["rounds"]}
    if not rounds:
        return data, []
    rows = selection_rows(labels, data.edges, left_out, config, job.seed)[0]
    pool, given = sample_content(data, rows), trusted.take(rows)
    taught, curves = given, []
    tuned: dict[str, BackboneSpec] = {}
    for round in range(1, max(rounds.values()) + 1):
        if round > 1:
            # Where the labels alone gained little, the frozen vectors teach as well, and are there.
            features = with_tuned(pool, tuned if round > 2 or plan.tuned_teach else {}, config, job)
            teacher = plan.ensembles[-1]
            stages = Stages(FeatureSet.of(features, job), given, config, job)
            guesses = teacher.predict(teacher.run(stages))
            taught = given.with_confident(guesses, job.ranks, CONFIDENT_SHARE)
        for content in pool.content:
            if round > rounds.get(content.name, 0):
                continue
            if round == 1:
                training = schedule.on_labels(given, content, config)
            else:
                training = schedule.on_confident(len(rows), content, config)
            start = tuned.get(content.name) or backbone_of(data, content.name)
            found = _tune(pool, content, start, taught, training, config, job)
            tuned[content.name] = replace(start, tuned=found["weights"])
            curves.append({"name": f"{content.name}, round {round}", "history": found["history"]})
    return with_tuned(data, tuned, config, job), curves


def _tune(
    pool: Dataset,
    content: Content,
    start: BackboneSpec,
    labels: Labels,
    training: TrainingConfig,
    config: Config,
    job: Job,
) -> Bundle:
    frozen, rows = pool.vectors[content.name][0], np.flatnonzero(labels.labelled)
    own, trainer = labels.take(rows), config.trainer

    def compute(job: Job) -> Bundle:
        from mdrl_scale.embed.tuning import tune

        backbone, cells = start.load(job.device, config.trainer.mixed_precision), content.take(rows)
        history = tune(backbone, cells, own.strata, frozen[rows], training, trainer, job, own.gaps)
        return {"weights": backbone.tuned_weights(), "history": history} if job.ranks.first else {}

    backbones = _format_2_keys(start, content, rows, frozen, config, job) or (frozen.key, start.key)
    key = *backbones, content.hashes[rows], own.key, training, job.seed
    return job.ranks.agreed(job.stage("tune", key, compute))


def _format_2_keys(
    start: BackboneSpec,
    content: Content,
    rows: np.ndarray,
    frozen: Vectors,
    config: Config,
    job: Job,
) -> tuple[str, str] | None:
    """A collective: return the frozen and the starting backbone's keys as format 2 had them.

    Its backbones had no `reading`. Tuning goes on from its checkpoints if it left vectors in the
    cache, and if it read these rows as they are read now. Otherwise this returns None.
    """
    start, mixed = replace(start, reading={}, probe=None), config.trainer.mixed_precision
    untuned = replace(start, tuned=None)
    key = content_key(untuned.key, mixed and job.device == "cuda")
    if job.cache is None or not job.ranks.agreed((job.cache / f"backbone-{key}").exists()):
        return None
    cells = content.take(rows[job.ranks.local_rows(len(rows))])
    vectors = job.ranks.concatenate(untuned.load(job.device, mixed).embed(cells)[0])
    return (key, start.key) if job.ranks.agreed(probes_agree(vectors, frozen[rows])) else None
