"""A damaged model is refused by name, and a damaged stage is computed again."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from mdrl_scale import MDRLClassifier
from mdrl_scale.config import Config
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from mdrl_scale.tasks import run_task
from tests.support.damage import DAMAGES, cut, empty, flip, remove
from tests.support.labelling import BRIEF_TRAINING, clusters, predictions, saved, task

RELEASED = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("damage", DAMAGES)
def test_any_damaged_file_of_a_model_is_named(damage, tmp_path):
    model = MDRLClassifier.load(RELEASED / "blend")
    model.save(tmp_path)
    for path in list(tmp_path.iterdir()):
        whole = path.read_bytes()
        damage(path)
        if not path.exists() or path.read_bytes() != whole:
            with pytest.raises(InputError, match=re.escape(str(tmp_path))) as caught:
                MDRLClassifier.load(tmp_path)
            assert path.name in str(caught.value)
        path.write_bytes(whole)


@pytest.mark.parametrize("damage", [cut, empty, remove])
def test_a_released_model_with_a_broken_array_is_refused(damage, tmp_path):
    folder = shutil.copytree(RELEASED / "boosted", tmp_path / "model")
    damage(folder / "classes.npy")
    with pytest.raises(InputError, match=r"model is damaged.*classes\.npy"):
        MDRLClassifier.load(folder)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["blend", "boosted", "lmnn"])
def test_a_bad_key_in_a_released_model_is_refused_or_harmless(name, tmp_path):
    folder = shutil.copytree(RELEASED / name, tmp_path / "model")
    model, index = MDRLClassifier.load(folder), (folder / "index.json").read_text()
    rows = np.random.default_rng(0).normal(size=(5, model.n_features_in_))
    expected, refused = model.predict_proba(rows), 0
    for key in set(re.findall(r'"[^"]+":', index)):
        (folder / "index.json").write_text(index.replace(key, f'"x{key[2:]}', 1))
        try:
            found = MDRLClassifier.load(folder)
        except InputError as error:
            assert str(folder) in str(error), key
            refused += 1
        else:
            np.testing.assert_allclose(found.predict_proba(rows), expected, 1e-5, err_msg=key)
    assert refused > 20


@pytest.mark.slow
def test_a_run_with_every_stage_damaged_gives_the_same_labels(tmp_path, caplog):
    X, y, _ = clusters(apart=2)
    settings = {"data": saved(tmp_path, path=X, labels=y), "embed": BRIEF_TRAINING}
    task(tmp_path / "run", **settings)
    expected, stages = predictions(tmp_path / "run"), list(tmp_path.glob("run/stages/*/rank-0"))
    for stage in stages:
        flip(max(stage.iterdir(), key=lambda path: (path.suffix == ".npy", path.stat().st_size)))
    task(tmp_path / "run", **settings)
    for name, column in predictions(tmp_path / "run").items():
        np.testing.assert_array_equal(column, expected[name])
    assert caplog.text.count("is damaged") == len(stages) > 5


@pytest.mark.slow
@pytest.mark.parametrize("damage", [cut, flip])
def test_explain_refuses_damaged_scores(damage, tmp_path):
    X, y, _ = clusters()
    task(tmp_path / "run", data=saved(tmp_path, path=X, labels=y))
    damage(tmp_path / "run/scores.parquet")
    with pytest.raises(InputError, match=r"scores\.parquet is damaged"):
        task(tmp_path / "why", task="explain", model=str(tmp_path / "run"), ids="3")


@pytest.mark.parametrize("damage", [cut, empty, remove])
def test_saving_over_a_damaged_index_names_the_damage(damage, tmp_path):
    model = MDRLClassifier.load(RELEASED / "blend")
    model.save(tmp_path)
    damage(tmp_path / "index.json")
    with pytest.raises(InputError, match=r"is damaged.*index\.json"):
        model.save(tmp_path)


@pytest.mark.parametrize("key", ["run_key", "data_key"])
def test_a_released_run_with_a_bad_key_for_its_data_is_refused(key, tmp_path):
    folder = shutil.copytree(RELEASED / "runs/finished/model", tmp_path / "model")
    index = folder / "index.json"
    index.write_text(index.read_text().replace(key, "wrong"))
    with pytest.raises(InputError, match="model is damaged"):
        MDRLClassifier.load(folder)


@pytest.mark.parametrize("key", ["warnings", "result", "recipes", "reached", "centre"])
def test_a_bad_key_in_a_released_stage_is_refused(key, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "runs", tmp_path / "runs"))
    for index in Path().glob("finished/stages/*/rank-0/index.json"):
        index.write_text(index.read_text().replace(f'"{key}":', '"wrong":'))
    config = Config.from_dict(yaml.safe_load(Path("finished/config.yaml").read_text()))
    with pytest.raises(InputError, match=r"no checksums and may be damaged.*finished/stages"):
        run_task(config, Job(cache=Path("finished/stages")))
