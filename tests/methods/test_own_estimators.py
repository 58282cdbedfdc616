"""A user's scikit-learn estimator joins the blend, and a network stands in for it in the model."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, RidgeClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from mdrl_scale import MDRLClassifier, MDRLRegressor
from mdrl_scale.cli.compose import Composition, checked_config
from mdrl_scale.config import Config, TrainerSettings
from mdrl_scale.config.estimators import named_estimators
from mdrl_scale.errors import InputError
from mdrl_scale.labels.labels import Labels
from mdrl_scale.launch.request import Request
from mdrl_scale.methods.own_estimator import imitation
from mdrl_scale.methods.own_estimator.building import build_estimator, estimator_key
from mdrl_scale.methods.own_estimator.teacher import fit_teacher
from mdrl_scale.runtime.job import Job
from tests.support.command import ROOT
from tests.support.labelling import saved, task

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUICK = {"embed": "identity", "effort": "fast"}


class Stripes(ClassifierMixin, BaseEstimator):
    """Knows the rule of `striped`, which few labels cannot teach. It has only `predict`."""

    asked = 0

    def __init__(self, count=6, random_state=None):
        self.count, self.random_state = count, random_state

    def fit(self, X, y):
        assert self.random_state is not None
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        Stripes.asked += len(X)
        return (X[:, :2].mean(1) * self.count).astype(int) % 2


def striped(rows=300, seed=0):
    X = np.random.default_rng(seed).uniform(size=(rows, 4)).astype(np.float32)
    truth = (X[:, :2].mean(1) * 6).astype(int) % 2
    return X, np.where(np.arange(rows) < 60, truth, -1), truth


def members(metrics):
    return {one["name"].split(",")[0]: one for one in metrics["chosen"]["members"]}


@pytest.fixture
def short_lessons(monkeypatch):
    monkeypatch.setattr(imitation, "_ROWS", 2000)


def test_it_is_weighed_and_carried_into_a_model_that_does_not_name_it(tmp_path, short_lessons):
    (X, y, truth), (new, _, new_truth), own = striped(), striped(seed=1), Stripes()
    assert MDRLClassifier(**QUICK).fit(X, y).score(new, new_truth) < 0.8

    model = MDRLClassifier(estimators=[("mine", own)], **QUICK).fit(X, y)
    assert vars(own) == vars(Stripes())
    assert members(model.metrics_)["mine"]["weight"] > 0.5
    assert (model.transduction_ == truth).mean() > 0.98

    model.save(tmp_path)
    assert "Stripes" not in (tmp_path / "index.json").read_text()
    assert MDRLClassifier.load(tmp_path).score(new, new_truth) > 0.95


def test_on_large_data_it_scores_few_of_the_rows(monkeypatch, short_lessons):
    X, y, truth = striped(60_000)
    monkeypatch.setattr(Stripes, "asked", 0)
    model = MDRLClassifier(estimators=Stripes(), graph_rows=5000, **QUICK).fit(X, y)
    assert Stripes.asked < 18_000  # three folds of about 5,000, and the lesson
    assert (model.transduction_ == truth).mean() > 0.95


def test_a_run_is_redone_for_other_parameters_and_predicts_without_the_class(
    tmp_path, monkeypatch, short_lessons
):
    (tmp_path / "my_stripes.py").write_text(
        "class Stripes:\n"
        "    def __init__(self, count): self.count = count\n"
        "    def fit(self, X, y): pass\n"
        "    def predict(self, X): return (X[:, :2].mean(1) * self.count).astype(int) % 2\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    X, y, truth = striped()
    data = saved(tmp_path, path=X, labels=y, truth=truth)
    for count, least, most in (3, 0, 0.8), (6, 0.98, 1):
        own = [{"_target_": "my_stripes.Stripes", "count": count}]
        found = task(tmp_path / "out", data=data, embed={"name": "identity"}, estimators=own)
        assert least <= found["accuracy"] <= most

    del sys.modules["my_stripes"]
    again = {"model": str(tmp_path / "out"), "data": {"path": data["path"]}, "estimators": own}
    task(tmp_path / "new", task="predict", **again)
    assert MDRLClassifier.load(tmp_path / "out").estimators is None
    assert "my_stripes" not in sys.modules


def test_the_imitation_of_boosted_trees_agrees_with_them_on_new_rows_of_small_data():
    X = np.random.default_rng(0).lognormal(size=(2200, 6)).astype(np.float32)
    y = (X[:, 0] > 1) ^ (X[:, 1] * X[:, 2] > 2)
    trees = HistGradientBoostingClassifier(max_iter=30, min_samples_leaf=5).fit(X[:100], y[:100])

    def teacher(rows):
        return trees.decision_function(rows)[:, None]

    seen, new, labelled = X[:200], X[200:], np.arange(200) < 100
    found, r2 = imitation.imitate(teacher, seen, teacher(seen), labelled, TrainerSettings(), Job())
    assert ((found.scores(new)[:, 0] > 0) == trees.predict(new)).mean() > 0.96
    assert r2 > 0.9


@pytest.mark.parametrize("own", [LogisticRegression(), LinearSVC(), RidgeClassifier()])
@pytest.mark.parametrize("present", [[2], [0, 3], [0, 1, 3]])
def test_a_class_that_a_fold_lacks_is_never_the_best(own, present):
    y = np.repeat(present, 10)
    X = np.random.default_rng(0).normal(size=(len(y), 4)) + 3 * np.eye(4)[y]
    scores = fit_teacher("own", own, X, Labels.of(y, np.arange(4)), 0)(X)
    wanted = clone(own).fit(X, y).predict(X) if len(present) > 1 else y
    assert scores.shape == (len(y), 4) and (scores.argmax(axis=1) == wanted).all()


@pytest.mark.parametrize(
    "own",
    [
        LinearSVC(),
        DecisionTreeClassifier(),
        MultiOutputClassifier(LogisticRegression()),
        ClassifierChain(LogisticRegression()),
    ],
)
def test_tags_are_fitted_one_by_one_or_together(own):
    y = np.random.default_rng(0).integers(2, size=(40, 3), dtype=np.int8)
    y[:, 1] = 0
    X = 4.0 * y
    scores = fit_teacher("own", own, X, Labels.of(y, np.arange(3), "multilabel"), 0)(X)
    assert ((scores > 0) == y).all()


def test_a_regressor_sees_the_values_in_their_own_units(short_lessons):
    X = np.random.default_rng(0).normal(size=(600, 3))
    values = np.exp(3 + X @ [1, 0.5, 0])
    model = MDRLRegressor(estimators=[PoissonRegressor(alpha=0)], **QUICK)
    model.fit(X[:300], np.where(np.arange(300) < 60, values[:300], np.nan))
    assert members(model.metrics_)["PoissonRegressor"]["imitation_r2"] > 0.98
    assert np.median(np.abs(model.predict(X[300:]) / values[300:] - 1)) < 0.05


def test_parameters_are_reached_as_in_scikit_learn():
    own = make_pipeline(StandardScaler(), LinearSVC())
    model = clone(MDRLClassifier(estimators=[own, ("trees", RandomForestClassifier())]))
    wanted = {"estimators__LinearSVC__linearsvc__C": 3, "estimators__trees__max_depth": 2}
    assert wanted.items() <= model.set_params(**wanted).get_params().items()
    assert own[-1].C == 1
    with pytest.raises(InputError, match="Start it with estimators__LinearSVC__"):
        model.set_params(estimators__other__C=1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimators": ["sklearn.svm.SVG"]}, "Cannot import the estimator sklearn.svm.SVG"),
        ({"estimators": ["SVC"]}, "with its module"),
        ({"estimators": ["pathlib.Path"]}, "pathlib.Path is not one"),
        ({"estimators": [{"_target_": "sklearn.svm.SVC", "c": 1}]}, "SVC failed to be built"),
        ({"estimators": [LinearSVC(C=-1)]}, "LinearSVC failed the check of its parameters"),
        ({"estimators": [LinearSVC]}, r"Write LinearSVC\(\)"),
        ({"estimators": [Ridge()]}, "is a regressor, but multiclass labels need a classifier"),
        ({"estimators": [StandardScaler()]}, "needs `fit`, and one of"),
        ({"estimators": [("a", Stripes()), ("a", Stripes())]}, "Two of `estimators`"),
        ({"estimators": [Stripes()], "propagate": "harmonic"}, "runs one method alone"),
        ({"estimators": [LinearSVC(penalty="l1", loss="hinge")]}, "LinearSVC failed to fit"),
        ({"estimators": [Stripes(count=None)]}, "Stripes failed to predict"),
    ],
)
def test_a_fault_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        MDRLClassifier(**settings, **QUICK).fit(*striped()[:2])


def test_with_one_label_a_class_it_is_left_out_with_a_warning():
    y = np.r_[0, 1, np.full(298, -1)]
    with pytest.warns(UserWarning, match="`estimators` are left out"):
        MDRLClassifier(estimators=[Stripes(count=None)], **QUICK).fit(striped()[0], y)


def test_the_key_follows_class_and_parameters_and_is_the_same_in_another_process():
    source = (
        "make_pipeline(FunctionTransformer(lambda x: x * {}), "
        "{}(random_state=np.random.RandomState({})))"
    )
    cases = [(1, "Ridge", 0), (2, "Ridge", 0), (1, "LinearSVC", 0), (1, "Ridge", 1)]
    names = {"FunctionTransformer": FunctionTransformer, **globals(), "__name__": "__main__"}
    keys = [estimator_key(eval(source.format(*case), names)) for case in cases]
    assert len(set(keys)) == len(cases)
    program = (
        "import numpy as np; from sklearn.linear_model import Ridge\n"
        "from sklearn.pipeline import make_pipeline\n"
        "from sklearn.preprocessing import FunctionTransformer\n"
        "from mdrl_scale.methods.own_estimator.building import estimator_key\n"
        f"print(estimator_key({source.format(*cases[0])}))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    assert printed.strip() == keys[0]
    assert "estimators" not in Config().to_key()


@pytest.mark.parametrize(
    "lines",
    [
        ["estimators=[{_target_: sklearn.svm.SVC, C: 3, class_weight: {0: 2}}]"],
        ["estimators={_target_:sklearn.svm.SVC,C:3,class_weight:{0:2}}"],
        ["estimators=[{_target_:sklearn.svm.SVC,class_weight:{0:2}}]", "estimators.0.C=3"],
        ["estimators.a._target_=sklearn.svm.SVC", "estimators.a={C:3,class_weight:{0:2}}"],
    ],
)
def test_the_command_line_reaches_a_worker(lines):
    config = checked_config(Composition(lines, False, None, None).values)
    config = Request.from_line(Request(config).to_line()).config
    ((name, entry),) = named_estimators(config.estimators).items()
    built = build_estimator(name, entry)
    assert (type(built).__name__, built.C, built.class_weight) == ("SVC", 3, {0: 2})
