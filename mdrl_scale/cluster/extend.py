"""On large data the graph holds a draw of the rows. A student learns its clusters for the rest."""

import numpy as np

from mdrl_scale.backend.arrays import to_host
from mdrl_scale.data.rows import Rows, blocks
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.labels.labels import Labels
from mdrl_scale.model.student import Student
from mdrl_scale.runtime.job import Job
from mdrl_scale.stages import Stages
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores


def extend_clusters(
    clusters: np.ndarray, features: FeatureSet, drawn: Stages, key: object
) -> tuple[np.ndarray, Bundle]:
    """A collective: return the student's cluster for every row, and its figures.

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

    def likeliest(block: Rows) -> np.ndarray:
        spans = blocks(slice(0, block.shape[0]), count)  # a row has a score for every cluster
        scores = (student.space.on_device(block[span], job.device) for span in spans)
        return np.concatenate([to_host(one.argmax(1)) for one in scores])

    def assign(job: Job) -> Bundle:
        return {"clusters": features.measure_local_rows("assign", likeliest, np.int32, job)}

    own = job.stage("assign", key, assign)["clusters"]
    return np.array(job.ranks.concatenate(own)), student.facts
