"""What the checks of memory count, and that their advice works."""

import re
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from PIL import Image
from safetensors.numpy import save_file

from mdrl_scale import preflight
from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backend import make_operator
from mdrl_scale.config import Config
from mdrl_scale.data.content import footprint
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.errors import InputError
from mdrl_scale.footprint import _SMOOTHING_TABLES
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.pipeline import label_rows
from mdrl_scale.propagate.smoothing import smooth
from mdrl_scale.runtime.job import Job
from mdrl_scale.runtime.memory import loaded_bytes
from mdrl_scale.tuning import judge as tuning_folds
from tests.support.content import encoded, texts
from tests.support.labelling import clusters
from tests.support.ranks import on_ranks


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    """What earlier tests left in this process does not count."""
    for module in preflight, footprint, tuning_folds:
        monkeypatch.setattr(module, "loaded_bytes", lambda: 0)


def check(data, **settings):
    config = Config.from_dict({"effort": "fast", **settings})
    preflight.preflight(FeatureSet.of(data, Job()), data.labels, config, Job())


def ring(rows):
    return sp.diags([1, 1], [-1, 1], (rows, rows), "csr", np.float32)


def test_the_scores_of_every_tag_in_every_fold_count():
    tags = np.full((8000, 1000), -1, np.int8)
    tags[:200] = np.random.default_rng(0).random((200, 1000)) < 0.1
    data = dataset_from_arrays(clusters([4000] * 2)[0], tags, target="multilabel")
    with pytest.raises(InputError, match="The selection can shrink most: try effort=fast"):
        check(data, effort="thorough", memory_gb=1.7)
    check(data, memory_gb=1.7)


def test_smoothing_counts_and_a_named_solver_does_without():
    rows = 600_000
    X = np.broadcast_to(np.arange(128, dtype=np.float32), (rows, 128))
    data = dataset_from_arrays(X[:20], np.arange(20) % 2)
    y = np.pad(data.labels.values, (0, rows - 20), constant_values=-1)
    data = replace(data, features=X, labels=data.labels.with_values(y), edges=ring(rows))
    with pytest.raises(
        InputError, match=r"The smoothing can shrink most: try .* propagate=spreading"
    ):
        check(data, memory_gb=1.7)
    check(data, memory_gb=1.7, propagate={"name": "spreading"})


def allocations(ranks, folder):
    operator, points = make_operator(ring(100_000)), np.ones((100_000, 64), np.float32)
    held = [np.ones(40_000_000)]  # so that the process is past what its libraries take
    np.save(folder / "rows.npy", held[0][:10_000_000])
    before, mapped = loaded_bytes(), np.load(folder / "rows.npy", "r")
    assert mapped.all()
    found = {"mapped": loaded_bytes() - before}
    held.append(np.array(mapped))
    found["loaded"] = loaded_bytes() - before
    smooth(operator, points, 3)  # which compiles its kernel
    tracemalloc.start()
    smooth(operator, points.copy(), 3)
    return found | {"tables": tracemalloc.get_traced_memory()[1] / points.nbytes}


@pytest.fixture(scope="module")
def allocated(tmp_path_factory):
    """In a fresh process, since other tests leave threads running, and freed pages to reuse."""
    return on_ranks(1, allocations, tmp_path_factory.mktemp("mapped"))[0]


def test_smoothing_allocates_the_tables_that_are_counted(allocated):
    assert allocated["tables"] == pytest.approx(_SMOOTHING_TABLES, abs=0.4)


def test_what_is_loaded_counts_but_not_a_mapped_file(allocated):
    assert allocated["mapped"] == pytest.approx(0, abs=3e7)
    assert allocated["loaded"] == pytest.approx(8e7, abs=3e7)


def test_no_setting_is_advised_where_none_would_do():
    with pytest.raises(InputError, match=r"No setting brings that under 0.\d GB"):
        check(dataset_from_arrays(*clusters()[:2]), memory_gb=0.1)


@pytest.mark.parametrize(("dtype", "megabytes"), [(np.float32, 4), (np.float16, 6)])
def test_a_backbone_is_sized_by_its_files(tmp_path, dtype, megabytes):
    save_file({"table": np.zeros((1000, 1000), dtype)}, tmp_path / "model.safetensors")
    spec = SimpleNamespace(folder=tmp_path)
    assert footprint.backbone_bytes(spec) == pytest.approx(megabytes * 1e6, abs=1000)
    (tmp_path / "tokenizer.json").write_bytes(bytes(25_000))
    assert footprint.backbone_bytes(spec) == pytest.approx((megabytes + 1) * 1e6, abs=1000)


def test_damaged_weights_are_left_for_loading_to_report(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"not weights")
    assert footprint.backbone_bytes(SimpleNamespace(folder=tmp_path)) == 11


@pytest.mark.parametrize(
    ("mode", "format", "megabytes"),
    [("RGB", "PNG", 84), ("I;16", "PNG", 109), ("RGB", "JPEG", 5)],  # a JPEG is decoded smaller
)
def test_decoding_is_sized_by_the_pixels(mode, format, megabytes):
    cell = encoded(Image.new(mode, (2048, 2048)), format)
    assert footprint.decoding_bytes(cell) == pytest.approx(megabytes * 1e6, abs=1e6)
    assert footprint.decoding_bytes(cell[:10]) == 0


def test_each_thread_decodes_an_image_of_its_own(tiny, monkeypatch):
    images = [encoded(Image.new("L", (3000, 2000), shade)) for shade in range(8)]
    (content,) = dataset_from_arrays(images, np.arange(8) % 2).content
    config = Config.from_dict({"backbone": tiny, "memory_gb": 1.7})
    given = content, BackboneSpec.find("image", config.backbone), config, Job()
    monkeypatch.setattr(torch, "get_num_threads", lambda: 16)
    with pytest.raises(
        InputError, match=r"decoding of images can shrink most: try .* OMP_NUM_THREADS"
    ):
        footprint.check_embedding_memory(*given)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    footprint.check_embedding_memory(*given)


def test_a_backbone_is_refused_before_it_is_loaded(tiny, monkeypatch):
    monkeypatch.setattr(footprint, "backbone_bytes", lambda spec: 1e9)
    monkeypatch.delattr(BackboneSpec, "load")
    config = Config.from_dict({"backbone": tiny, "memory_gb": 1.7})
    with pytest.raises(InputError, match=r"2.0 GB .* try a smaller model in backbone\.text"):
        label_rows(dataset_from_arrays(*texts()[:2]), config, Job())


@pytest.mark.parametrize("per_class", [1, 4])
def test_tuning_is_refused_before_it_starts(tiny, per_class, monkeypatch):
    monkeypatch.setattr(footprint, "_TRAINED_COPIES", 10_000)  # as if the model were large
    data = dataset_from_arrays(*texts(per_class=per_class)[:2])

    def run(tune):
        settings = {"backbone": {**tiny, "tune": tune}, "effort": "fast", "memory_gb": 1.7}
        return label_rows(data, Config.from_dict(settings), Job())

    with pytest.raises(
        InputError, match=re.escape("The tuning can shrink most: try backbone.tune=false")
    ):
        run(True)
    assert not run(False).tuning
