import uuid

import numpy as np
import pandas as pd
import pytest

from mdrl_scale.config import DataSettings
from mdrl_scale.data.table import fit
from mdrl_scale.load import dataset_from_arrays, load_dataset
from mdrl_scale.load import features as sources
from mdrl_scale.load.files import open_data
from mdrl_scale.runtime.job import Job
from tests.support.tables import load, refusal, same

N = 600
RANDOM = np.random.default_rng(0)
WEIGHT = RANDOM.normal(size=N).round(3)
VECTORS = RANDOM.normal(size=(N, 6)).round(3).tolist()
WORDS = ["the", "parcel", "came", "late", "broken", "and", "nobody", "answered", "my", "call"]
SENTENCES = [" ".join(row) for row in RANDOM.choice(WORDS, (N, 8))]
TOWNS = [f"t{n % 200}" for n in range(N)]


def saved(tmp_path, cells, others=1):
    frame = pd.DataFrame({"c": cells, **{f"w{n}": WEIGHT + n for n in range(others)}})
    frame.to_parquet(tmp_path / "t.parquet")
    return tmp_path / "t.parquet"


def warned(path, job=None, **settings):
    settings = DataSettings(str(path), **settings)
    features = sources.read_features(open_data(settings, []), {}, settings, job or Job())[0]
    return " ".join(text for warning in features.warnings for text in warning)


@pytest.mark.parametrize(
    "cells",
    [
        [";".join(map(str, row)) for row in VECTORS],
        [" ".join(map(str, row)) for row in VECTORS[:250] * 2 + VECTORS[:100]],
        [str([row, row]) for row in VECTORS],
        [[row, row] for row in VECTORS],
        [list(map(str, row)) for row in VECTORS],
        [dict(zip("abcdef", row, strict=True)) for row in VECTORS],
    ],
    ids=["semicolons", "repeats", "printed matrix", "matrix", "list of text", "struct"],
)
def test_unread_numbers_that_are_most_of_the_data_are_refused(tmp_path, cells):
    path = saved(tmp_path, cells)
    assert "'c'" in refusal(path) and "holds most of the data" in refusal(path)
    assert "data.ignore" in refusal(path)
    same(load(path, ignore="c").features[:, 0], WEIGHT)
    assert warned(saved(tmp_path, cells, others=30)) == ""


@pytest.mark.parametrize(
    "cells",
    [
        SENTENCES,
        ["包裹来晚了而且已经损坏没有人接电话" + str(n) for n in range(N)],
        [sentence.split() for sentence in SENTENCES],
        [RANDOM.bytes(200) for _ in range(N)],
    ],
    ids=["sentences", "no spaces", "tokens", "bytes"],
)
def test_text_that_is_most_of_the_data_is_dropped_with_a_warning(cells):
    dataset = dataset_from_arrays(pd.DataFrame({"c": cells, "w": WEIGHT}))
    assert dataset.featuriser.feature_names == ["w"]
    [(message, advice)] = dataset.warnings
    assert "'c' of X holds most of the data" in message
    assert "data.text" in advice


def test_a_staged_table_keeps_its_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "SPILL_BYTES", 0)
    path, job = saved(tmp_path, SENTENCES), Job(cache=tmp_path / "cache")
    assert warned(path, job) == warned(path, job) == warned(path) != ""


@pytest.mark.parametrize(
    "cells",
    [
        [str(uuid.UUID(bytes=RANDOM.bytes(16))) for _ in range(N)],
        [f"Ann Lee{n}" for n in range(N)],
        ["" if n % 10 else sentence for n, sentence in enumerate(SENTENCES)],
        TOWNS,
    ],
    ids=["uuid", "names", "rare remarks", "towns"],
)
def test_a_small_column_gets_only_a_note(tmp_path, cells):
    assert warned(saved(tmp_path, cells)) == ""


@pytest.mark.parametrize(
    "cells, features",
    [
        *((cells, ["c", "w0"]) for cells in (SENTENCES, SENTENCES[:200] * 3)),
        *(([f"u{n}" for n in range(N)], features) for features in ("c", ["c", "w0"])),
    ],
    ids=range(4),
)
def test_free_text_named_as_a_feature_is_refused(tmp_path, monkeypatch, cells, features):
    path = saved(tmp_path, cells)
    assert "the 64 that become features cover" in refusal(path, features=features)
    assert "cover" in warned(path, features=features, categorical="c")
    monkeypatch.setattr(fit, "_FREE_TEXT", 100)
    assert "data.text" in refusal(path, features=features)


def test_a_named_category_with_a_long_tail_is_kept_with_a_warning(tmp_path):
    assert "cover 32.0%" in warned(saved(tmp_path, TOWNS), features=["c", "w0"])


@pytest.mark.parametrize("cells", [SENTENCES, SENTENCES[:200] * 3], ids=["distinct", "repeated"])
def test_text_alone_is_used_as_text(tmp_path, cells):
    named = load_dataset(
        DataSettings(str(saved(tmp_path, cells)), features="c"), Job(), need_labels=False
    )
    for dataset in named, dataset_from_arrays(pd.DataFrame({"c": cells})):
        assert [(one.name, one.kind) for one in dataset.content] == [("c", "text")]
