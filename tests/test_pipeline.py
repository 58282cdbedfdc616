import numpy as np
import pytest
import scipy.sparse as sp

from mdrl_scale import MDRLClassifier
from mdrl_scale.config import Config
from mdrl_scale.config.methods import METHODS
from mdrl_scale.embed import stack
from mdrl_scale.errors import InputError
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.methods import get_method
from mdrl_scale.pipeline import label_rows
from mdrl_scale.runtime.job import Job
from mdrl_scale.select import effort
from tests.support.labelling import BRIEF_TRAINING, clusters

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def fit(X, y, edges=None, **settings):
    return MDRLClassifier(**{"embed": "identity", "effort": "fast", **settings}).fit(X, y, edges)


def score(model, y, truth):
    return (model.transduction_ == truth)[y < 0].mean()


@pytest.fixture
def small_sample(monkeypatch):
    """Makes a few hundred rows count as large data."""
    monkeypatch.setitem(effort.EFFORTS, "fast", effort.Effort(0, 3, 150, 2, 1, 2))


FOR_CLASSES = [name for name in METHODS if "multiclass" in get_method(name).targets]
# What is left at `auto` is chosen here. tests/test_options.py checks that each option is obeyed.
OPTIONS = [
    *({"propagate": name} for name in FOR_CLASSES if name not in ("boosted", "density")),
    {"propagate": {"name": "boosted", "trees": 15, "learning_rate": 0.5}},
    *({"graph": name} for name in ("mutual_knn", "epsilon", "complete")),
    *({"embed": name} for name in ("selected", "lmnn")),
    {"embed": {"name": "thesis", "steps": 20, "hidden": [8]}},
    {"embed": BRIEF_TRAINING, "rounds": 2},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_every_option_labels_separated_classes_and_in_its_own_way(options):
    X, y, truth = clusters((60, 60, 60), apart=5)
    new, _, new_truth = clusters((30, 30, 30), apart=5, seed=1)
    model = fit(X, y, **options)
    assert score(model, y, truth) > 0.85
    assert (model.predict(new) == new_truth).mean() > 0.85
    assert not np.allclose(model.label_distributions_, fit(X, y).label_distributions_, atol=1e-3)


def test_no_round_of_a_fold_learns_from_its_held_out_labels(monkeypatch):
    X, y, _ = clusters(apart=6, per_class=9)
    y[np.flatnonzero(y == 0)[0]], seen = 1, []  # a wrong label, which propagation never repeats
    wrong = np.flatnonzero((y == 1) & (X[:, 0] > 3))[0]
    real = stack.fit_stack

    def spy(data, *arguments):
        for one in data:
            assert (one.neighbours is None) == (one.start is None)
            seen.append((one.start is not None, one.y[wrong] == 1, (one.y >= 0).sum()))
        return real(data, *arguments)

    monkeypatch.setattr(stack, "fit_stack", spy)
    fit(X, y, embed=BRIEF_TRAINING, propagate="poisson", rounds=2)
    first, second = seen[:3], seen[3:6]
    assert [rows for *_, rows in first] == [18] * 3
    assert all(resumed and rows > 180 for resumed, _, rows in second)
    assert [knows for _, knows, _ in second] == [knows for _, knows, _ in first]
    assert sum(knows for _, knows, _ in first) == 2


def test_choosing_among_many_does_not_inflate_the_estimate_on_noise():
    estimates = []
    for seed in range(6):
        X, y, _ = clusters((100, 100), apart=0, per_class=20, seed=seed)
        estimates.append(fit(X, y, effort="standard").metrics_["estimated_accuracy"])
    assert np.mean(estimates) < 0.56


def test_even_labels_do_not_pass_for_even_classes():
    X, y, truth = clusters((1900, 100), apart=2.2, per_class=25)
    estimated, assumed = fit(X, y), fit(X, y, class_shares="labels")
    assert estimated.metrics_["chosen"]["class_shares"][0] > 0.85
    assert score(estimated, y, truth) > score(assumed, y, truth) + 0.025
    given = fit(X, y, class_shares={0: 19, 1: 1})
    assert given.metrics_["chosen"]["class_shares"] == pytest.approx([0.95, 0.05])


def test_wrong_labels_are_kept_but_not_spread():
    X, y, truth = clusters((200,) * 5, apart=5, per_class=40)
    wrong = np.flatnonzero(y >= 0)[::5]
    y[wrong] = (y[wrong] + 1 + np.arange(len(wrong)) % 4) % 5
    model = fit(X, y)
    assert score(model, y, truth) > 0.98
    assert model.metrics_["chosen"]["labels_left_out"] >= 0.8 * len(wrong)
    assert (model.transduction_[wrong] == y[wrong]).all()


def test_large_data_is_chosen_on_a_sample_and_runs_only_the_winners(small_sample):
    X, y, truth = clusters((400, 400, 400))
    result = label_rows(
        dataset_from_arrays(X, y),
        Config.from_dict({"effort": "fast", "embed": {"name": "identity"}}),
        Job(),
    )
    assert len(result.plan.candidates) > 2 >= len(result.fit.all_rows.outputs)
    assert (result.predictions.values == truth).mean() > 0.97


def test_a_given_graph_helps_where_features_alone_are_weak():
    X, y, truth = clusters((150, 150), apart=0.8, per_class=8)
    chance = np.where(truth[:, None] == truth, 0.04, 0.004)
    edges = sp.csr_matrix(np.random.default_rng(0).random(chance.shape) < chance)
    model = fit(X, y, edges)
    assert score(model, y, truth) > 0.95 > 0.8 > score(fit(X, y), y, truth)
    assert any("smoothed" in one["name"] for one in model.metrics_["candidates"])
    assert model.predict(X[:7]).shape == (7,)


def test_shares_on_a_large_given_graph_are_not_those_around_its_labels(small_sample):
    X, y, truth = clusters((5700, 300), apart=2.5, per_class=30)
    random, members = np.random.default_rng(0), [np.flatnonzero(truth == c) for c in (0, 1)]
    ends = np.hstack([random.choice(rows, (2, 2 * len(rows))) for rows in members])
    edges = sp.csr_matrix((np.ones(ends.shape[1]), tuple(ends)), shape=(6000, 6000))
    assert fit(X, y, edges).metrics_["chosen"]["class_shares"][1] < 0.2


def test_what_the_user_sets_outranks_a_candidates_own_setting():
    X, y, _ = clusters()
    shares = {0: 1, 1: 1, 2: 2}
    model = fit(
        X,
        np.where(y < 0, np.nan, y),
        propagate={"clamp": 0.3},
        effort="standard",
        class_shares=shares,
    )
    assert not any("clamp=0.8" in one["name"] for one in model.metrics_["candidates"])
    assert model.metrics_["chosen"]["class_shares"] == pytest.approx([0.25, 0.25, 0.5])
    with pytest.warns(UserWarning, match="No network is trained"):
        fit(X, y, rounds=2)


def test_many_classes_are_solved_in_blocks(monkeypatch, tmp_path):
    monkeypatch.setattr("mdrl_scale.methods.graph_solver._SOLVED_VALUES", 1)
    X, y, truth = clusters((15,) * 40, apart=8, per_class=3, width=40)
    model = fit(X, y)
    assert score(model, y, truth) > 0.97
    model.save(tmp_path)
    assert (MDRLClassifier.load(tmp_path).predict(X) == truth).mean() > 0.97


class TestHardButValidData:
    def test_one_label_a_class(self):
        X, y, truth = clusters(per_class=1, apart=5)
        model = MDRLClassifier().fit(X, y)
        assert score(model, y, truth) > 0.95
        assert model.metrics_["estimated_accuracy"] is None

    def test_one_class_with_one_label(self):
        X, y, truth = clusters(per_class=10, apart=7)
        y[np.flatnonzero(y == 2)[1:]] = -1
        model = fit(X, y)
        assert (model.transduction_ == truth)[truth == 2].mean() > 0.9
        assert model.metrics_["estimated_accuracy_interval"][0] < 2 / 3

    def test_every_row_labelled(self):
        X, _, truth = clusters()
        model = fit(X, truth)
        assert (model.transduction_ == truth).all()
        assert model.score(X + 0.1, truth) > 0.95

    def test_fewer_rows_than_k(self):
        model = MDRLClassifier().fit([[0.0], [0.2], [5.0], [5.1]], [0, -1, 1, -1])
        assert model.transduction_.tolist() == [0, 0, 1, 1]

    def test_thousands_of_identical_rows(self):
        X, y, truth = clusters(apart=6)
        twin = np.flatnonzero(y == 1)[0]
        model = fit(np.vstack([X, np.tile(X[twin], (3000, 1))]), np.r_[y, np.full(3000, -1)])
        assert (model.transduction_[300:] == 1).all()
        assert (model.transduction_[:300] == truth).mean() > 0.95

    def test_identical_rows_with_different_labels(self):
        X, y, truth = clusters(apart=6)
        model = fit(np.vstack([X, X[:1], X[:1]]), np.r_[y, 0, 1])
        assert model.transduction_[-2:].tolist() == [0, 1]
        assert (model.transduction_[:300] == truth).mean() > 0.95

    def test_all_rows_identical(self):
        model = fit(np.ones((30, 3)), np.r_[0, 0, 1, 1, np.full(26, -1)])
        assert np.isfinite(model.label_distributions_).all()

    @pytest.mark.parametrize("propagate", ["auto", "harmonic"])
    def test_a_part_that_no_label_reaches(self, propagate):
        X, y, _ = clusters(apart=3)
        island = X[:40] * 0.2 + np.float32([0, 12, 0, 0, 0])
        with pytest.warns(UserWarning, match="No label reaches 40 rows"):
            model = fit(np.vstack([X, island]), np.r_[y, np.full(40, -1)], propagate=propagate)
        assert (model.transduction_[300:] == 1).all()
        assert model.label_distributions_[300:].max() < 0.45


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"graph": "given"}, "data.edges"),
        ({"class_shares": {"0": 1, "cat": 1}}, "the classes are 0, 1, 2"),
        ({"graph": {"kk": 3}}, "Did you mean graph.k"),
        ({"propagate": {"alpha": 0.5}}, "Name one"),
        ({"rounds": -1}, "rounds must be at least"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        fit(*clusters()[:2], **settings)


def test_a_job_that_cannot_fit_in_memory_says_what_to_change():
    with pytest.raises(InputError, match=r"may use 0.1 GB.*try "):
        label_rows(dataset_from_arrays(*clusters()[:2]), Config(memory_gb=0.1), Job())


def test_a_solve_that_cannot_fit_on_the_gpu_is_refused_though_search_takes_more(monkeypatch):
    monkeypatch.setattr("torch.cuda.mem_get_info", lambda: (1000, 1000))
    X, y = clusters()[:2]
    data = dataset_from_arrays(np.tile(X, 60), y)
    with pytest.raises(InputError, match=r"GPU memory.*The scores.*device=cpu"):
        label_rows(data, Config.from_dict({"graph": {"k": 5}}), Job("cuda"))
    with pytest.raises(InputError, match=r"GPU memory.*The graph.*device=cpu"):
        label_rows(data, Config(), Job("cuda"))
