"""Small classes on large data: the rows around their labels, and their shares."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from mdrl_scale.config import Config, EmbedSettings
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.pipeline import label_rows
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.around_labels import rows_around_labels
from mdrl_scale.select.graph_rows import draw_graph_rows
from mdrl_scale.targets.multiclass.shares import estimate_shift
from tests.support.labelling import clusters, multiclass
from tests.support.threads import on_threads

X, Y, TRUTH = clusters((4000, 4000, 40), apart=6, per_class=5)
SHARES = np.bincount(TRUTH) / len(TRUTH)
CONFIG = Config(embed=EmbedSettings(name="identity", scaling="none"), effort="fast")


def around(ranks, shares=SHARES, copies=()):
    job = Job(ranks=ranks)
    features = FeatureSet.of(dataset_from_arrays(X, Y), job)
    features = replace(features, copies=np.array(copies, int))
    return rows_around_labels(features, multiclass(Y), shares, 1500, CONFIG, job)


def test_each_label_of_a_small_class_takes_its_nearest_rows_on_any_ranks():
    distances = cdist(X, X[Y == 2])
    distances[(distances > distances.min(axis=1, keepdims=True)) | (Y >= 0)[:, None]] = np.inf
    nearest = distances.argsort(axis=0)[:10]  # a tenth of 1,500 rows, by 3 classes and 5 labels
    expected = np.sort(nearest[np.isfinite(np.take_along_axis(distances, nearest, 0))])
    for found in on_threads(3, around):
        np.testing.assert_array_equal(found, expected)
    alone = Job().ranks
    assert expected[0] not in around(alone, copies=expected[:1])
    assert not len(around(alone, np.full(3, 1 / 3)))


def test_only_the_rows_drawn_at_random_are_measured():
    result = label_rows(dataset_from_arrays(X, Y), replace(CONFIG, graph_rows=1000), Job())
    fit, drawn = result.fit, draw_graph_rows(multiclass(Y), 1000, 0, np.empty(0, int))
    np.testing.assert_array_equal(fit.rows[fit.fair], drawn)
    assert (TRUTH[fit.rows[fit.around]] == 2).sum() > (TRUTH[drawn] == 2).sum()
    assert len(result.model.novelty.reference.points) == len(drawn)
    for member in fit.scores:
        scaler, open_rows = member.scaler, fit.fair[Y[drawn] < 0]
        scores = scaler.method.normalised(member.scores[open_rows])
        mean = (scores - scores.mean(axis=1, keepdims=True)).mean(axis=0)
        np.testing.assert_allclose((mean - scaler.shift) / scaler.scale, scaler.means(), atol=1e-4)
    assert (result.predictions.values[TRUTH == 2] == 2).mean() > 0.75  # half, by the shares alone


def test_the_shares_do_not_erase_a_small_class_that_the_blend_is_too_unsure_of():
    random, counts = np.random.default_rng(0), np.array([500, 500, 10])
    y, truth = np.repeat(np.arange(3), counts), random.choice(3, 30_000, p=[0.499, 0.499, 0.002])

    def predicted(classes):
        """The odds that Bayes's rule gives among the labels, with those of the third halved."""
        logits = 3.5 * (3.5 * np.eye(3)[classes] + random.normal(size=(len(classes), 3)))
        logits += np.log(counts)
        logits[:, 2] = (logits[:, 2] + np.logaddexp(logits[:, 0], logits[:, 1])) / 2
        return softmax(logits, axis=1)

    unlabelled = predicted(truth)
    shift = estimate_shift(predicted(y), y, unlabelled, counts)
    before, after = unlabelled.argmax(axis=1), (unlabelled * shift.ratio).argmax(axis=1)
    assert (after[truth == 2] == 2).mean() > (before[truth == 2] == 2).mean() - 0.03
    assert (after == truth).mean() > (before == truth).mean() - 0.0005
