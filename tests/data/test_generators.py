import numpy as np
import pytest

from mdrl_scale.data.generators import circles, gaussian_mixture, sheets, write_sheets
from mdrl_scale.errors import InputError


def violated_triplets(features, truth):
    a, p, n = np.random.default_rng(0).integers(len(truth), size=(3, 100_000))
    valid = (truth[a] == truth[p]) & (truth[a] != truth[n]) & (a != p)
    near, far = (np.linalg.norm(features[a[valid]] - features[b[valid]], axis=1) for b in (p, n))
    return 100 * np.mean(near >= far)


def test_written_sheets_equal_those_in_memory_across_blocks(tmp_path):
    write_sheets(tmp_path, 70_000, classes=3, labels_per_class=5, seed=1)
    features, truth = sheets(70_000, classes=3, seed=1)
    labels = np.load(tmp_path / "labels.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "features.npy"), features)
    np.testing.assert_array_equal(np.load(tmp_path / "truth.npy"), truth)
    assert np.bincount(labels + 1).tolist() == [69_985, 5, 5, 5]
    assert (labels == truth).sum() == 15


def test_sheets_hide_their_classes_under_eight_louder_directions():
    features, truth = sheets(5000)
    centred = features - features.mean(axis=0)
    axes = np.linalg.svd(centred, full_matrices=False).Vh
    assert violated_triplets(centred @ axes[:8].T, truth) == pytest.approx(50, abs=1.5)
    assert violated_triplets(centred @ axes[8:20].T, truth) < 45


def test_too_few_rows_for_the_labels_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="too few for 100 labels"):
        write_sheets(tmp_path, 50)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("variant", "width", "published"), [(0, 2, 48.8), (1, 4, 50.6), (2, 4, 40.1), (3, 6, 49.6)]
)
def test_circles_follow_the_thesis(variant, width, published):
    features, truth = circles(variant)
    a, b = features[:, 0], features[:, 1]
    outer = np.hypot(a, b) > 0.9
    assert features.shape == (500, width)
    np.testing.assert_array_equal(truth, np.where(a < 0, b > 0, outer) if variant == 2 else outer)
    for column, side in zip(features.T[2:], (b, b, a, a), strict=False):
        np.testing.assert_array_equal(column > 0, side > 0)
    assert violated_triplets(features, truth) == pytest.approx(published, abs=5)


def test_mixture_has_its_best_possible_accuracy():
    features, truth = gaussian_mixture(50_000, features=3)
    assert np.mean((features[:, 0] > 0) == truth) == pytest.approx(0.841, abs=0.005)
    np.testing.assert_allclose(np.cov(features[truth == 1].T), np.eye(3), atol=0.03)
