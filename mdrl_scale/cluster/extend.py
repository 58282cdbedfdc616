"""On large data the graph holds a draw of the rows. A student learns its clusters for the rest."""

import numpy as np

from mdrl_scale.backend.arrays import to_host
from mdrl_scale.data.rows import blocks, stored_width
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.labels.labels import Labels
from mdrl_scale.model.student import Student
from mdrl_scale.runtime.job import Job
from mdrl_scale.stages import Stages
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores

_HIDDEN_WIDTH = 256


def extend_clusters(
    clusters: np.ndarray, features: FeatureSet, drawn: Stages, key: object
) -> tuple[np.ndarray, Bundle]:
    """A collective: the student's cluster for every row, and its figures.

    `clusters` are those of the rows of `drawn`, and `key` is all that they depend on.
    """
    job, count = drawn.job, int(clusters.max()) + 1
    if count == 1:
        return np.zeros(len(features), np.int32), {"agreement": 1.0}

    def fit(job: Job) -> Bundle:
        raw, spans = features.raw_space(drawn.config.embed), blocks(slice(0, len(clusters)), count)
        one_hot = ((clusters[span, None] == np.arange(count)).astype(np.float32) for span in spans)
        scaled, teacher = drawn.features.scaled(raw)[:], Scores.from_rows(one_hot, count)
        target, trainer = Labels.of(clusters, np.arange(count)).target, drawn.config.trainer
        return Student.fit(features.scalings.of(raw), scaled, teacher, target, trainer, job).state()

    student = Student.from_state(job.stage("distil", ("cluster", key), fit))

    def assign(job: Job) -> Bundle:
        local, found = job.ranks.local_rows(len(features)), [np.empty(0, np.int32)]
        with job.watcher.progress("assign", local.stop - local.start) as advance:
            for span in blocks(local, max(stored_width(features.rows), count, _HIDDEN_WIDTH)):
                if job.stop.is_set():
                    break
                scores = student.space.on_device(features.rows[span], job.device)
                found.append(to_host(scores.argmax(1)).astype(np.int32))
                advance(span.stop - span.start)
        job.stop_if_asked()
        return {"clusters": np.concatenate(found)}

    own = job.stage("assign", key, assign)["clusters"]
    return np.array(job.ranks.concatenate(own)), student.facts
