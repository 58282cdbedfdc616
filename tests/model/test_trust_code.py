"""A model may name a module, which is imported only after a warning, and only if trusted."""

import json
import shutil
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pytest

from mdrl_scale import MDRLClassifier, MDRLRegressor
from mdrl_scale.config import Config
from mdrl_scale.errors import InputError
from mdrl_scale.fetch import fetch
from mdrl_scale.model import Model
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import load_bundle, save_bundle
from tests.support.labelling import BRIEF_TRAINING, clusters, predictions, saved, task
from tests.support.ranks import on_ranks

RELEASED = Path(__file__).parent / "format_1"
NAME = "my_encoders.Encoder"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A model whose encoder is in a module that nothing has imported."""
    shutil.copy(Path(__file__).with_name("encoder.py"), tmp_path / "my_encoders.py")
    monkeypatch.syspath_prepend(tmp_path)
    index = shutil.copytree(RELEASED / "own_encoder", tmp_path / "model") / "index.json"
    index.write_text(index.read_text().replace("tests.model.encoder.Encoder", NAME))
    yield index.parent
    sys.modules.pop("my_encoders", None)


def test_the_warning_comes_before_the_import(folder):
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match=NAME):
        MDRLClassifier.load(folder, trust_code=True)
    assert "my_encoders" not in sys.modules
    with pytest.warns(UserWarning, match="trust_code"):
        MDRLClassifier.load(folder, trust_code=True)
    assert "my_encoders" in sys.modules


def test_by_default_nothing_is_imported(folder, tmp_path):
    for load in MDRLClassifier.load, MDRLRegressor.load, Model.load:
        with pytest.raises(InputError, match=f"{NAME}.*trust_code=True"):
            load(folder)
    settings = {"model": str(folder), "data": {"path": "new.csv"}, "ids": "0"}
    for name in ("predict", "explain"):
        with pytest.raises(InputError, match=f"{NAME}.*trust_code=true"):
            task(tmp_path / "out", task=name, **settings)
    with pytest.raises(InputError, match=f"{NAME}.*trust_code=true"):
        fetch(Config(task="fetch", model=str(folder)))
    assert "my_encoders" not in sys.modules


def test_the_stored_settings_alone_cannot_name_an_encoder_for_the_next_fit(tmp_path):
    index = shutil.copytree(RELEASED / "thesis", tmp_path / "model") / "index.json"
    named = json.dumps({"_target_": NAME})
    index.write_text(index.read_text().replace('"encoder": null', f'"encoder": {named}'))
    with pytest.raises(InputError, match=f"{NAME}.*trust_code"):
        MDRLClassifier.load(index.parent)


def test_your_own_encoder_trains_and_resumes_without_trust_and_predicts_with_it(folder, tmp_path):
    X, y, truth = clusters()
    embed = {"name": "mdrl", "steps": 15, "encoder": {"_target_": NAME}}
    data, run = saved(tmp_path, path=X, labels=y), tmp_path / "run"
    settings = {"data": data, "embed": embed, "propagate": {"name": "logistic"}, "rounds": 1}
    task(run, **settings)
    stages = set(run.glob("stages/*"))
    task(run, **settings, trust_code=True)
    task(run, **settings)
    assert set(run.glob("stages/*")) == stages
    new = {"task": "predict", "model": str(run), "data": {"path": data["path"]}}
    task(tmp_path / "new", **new, trust_code=True)
    assert np.mean(predictions(tmp_path / "new")["label"] == truth) > 0.8


def test_a_class_is_imported_only_from_where_the_check_looks(folder):
    index, encoder = folder / "index.json", json.dumps({"_target_": NAME})[:-1]
    text = index.read_text()
    own = text[text.index(encoder) :].partition("}")[0] + "}"
    index.write_text(text.replace(own, json.dumps(list(json.loads(own).items()))))
    with pytest.raises(InputError, match="damaged"):
        MDRLClassifier.load(folder)
    assert "my_encoders" not in sys.modules


def test_other_models_need_no_trust():
    with warnings.catch_warnings(action="error"):
        assert len(MDRLClassifier.load(RELEASED / "thesis").classes_) > 1


@pytest.mark.slow
def test_a_stage_file_cannot_bring_an_encoder_of_its_own(folder, tmp_path):
    X, y, _ = clusters()
    settings = {"data": saved(tmp_path, path=X, labels=y), "embed": BRIEF_TRAINING}
    task(tmp_path / "run", **settings)
    for stage in tmp_path.glob("run/stages/train-*/rank-0"):
        stored = load_bundle(stage)
        stored["result"]["architecture"] |= {"kind": "own", "encoder": {"_target_": NAME}}
        save_bundle(stage, stored)
    with pytest.raises(InputError, match=NAME):
        task(tmp_path / "run", **settings)
    assert "my_encoders" not in sys.modules


def explain_with_a_slow_warning(ranks, folder):
    def warn(job, message, advice):
        if ranks.first:  # the only one that prints it
            time.sleep(3)
            (folder.parent / "warned").touch()

    Job.warn = warn
    with pytest.raises(InputError, match="ids is empty"):
        task(
            folder.parent / "out", ranks, task="explain", model=str(folder), ids=[], trust_code=True
        )
    return (folder.parent / "warned").exists()


@pytest.mark.slow
def test_no_rank_imports_before_the_first_has_warned(folder):
    assert on_ranks(2, explain_with_a_slow_warning, folder) == [True, True]
