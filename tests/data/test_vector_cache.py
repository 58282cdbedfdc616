"""The user's cache of frozen vectors saves work, and changes no result."""

import sqlite3
import uuid
from contextlib import closing

import numpy as np
import pytest

from mdrl_scale.backbone.base import Backbone
from mdrl_scale.config import Config
from mdrl_scale.data.content.embed import embed_content
from mdrl_scale.data.content.vector_cache import SIZE_VARIABLE
from mdrl_scale.errors import InputError
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.runtime.job import Job
from tests.support.content import COLOURS, picture, texts, tiny_text_backbone
from tests.support.ranks import on_ranks

TEXTS = texts(60)[0]


def vectors_of(cells, backbone, job, **settings):
    config = Config.from_dict({"backbone": backbone, **settings})
    return embed_content(dataset_from_arrays(cells), config, job).features[:]


@pytest.fixture
def embed(tiny, tmp_path, monkeypatch):
    """Embed in a new output folder. Return the vectors, and how many cells the backbone read."""
    seen, real = [], Backbone.embed
    monkeypatch.setattr(Backbone, "embed", lambda self, run: seen.extend(run) or real(self, run))

    def embed(cells, job=None, backbone=None, **settings):
        seen.clear()
        job = job or Job(cache=tmp_path / uuid.uuid4().hex)
        return vectors_of(cells, tiny | (backbone or {}), job, **settings), len(seen)

    return embed


def file_in(cache):
    (file,) = (cache / "vectors").iterdir()
    return file


@pytest.mark.parametrize("kind", ["texts", "images"])
def test_only_new_cells_are_embedded_and_the_vectors_are_the_same(embed, monkeypatch, kind):
    cells = TEXTS if kind == "texts" else [picture([*COLOURS][n % 3], n) for n in range(60)]
    first, count = embed(cells[:40])
    again, none = embed(cells[:40])
    assert (count, none) == (40, 0) and np.array_equal(first, again)
    mixed, new = embed(cells[::-1])
    monkeypatch.setenv(SIZE_VARIABLE, "0")
    expected, every = embed(cells[::-1])
    assert (new, every) == (20, 60)
    np.testing.assert_allclose(mixed, expected, atol=1e-2)


def test_other_weights_precision_or_reading_share_nothing(embed, tmp_path):
    embed(TEXTS)
    assert embed(TEXTS, backbone={"text": tiny_text_backbone(tmp_path / "other", 1)})[1] == 60
    assert embed(TEXTS, backbone={"prefix": "goal "})[1] == 60
    assert embed(TEXTS, backbone={"max_tokens": 16})[1] == 60
    exact = {"trainer": {"mixed_precision": False}}
    assert np.array_equal(embed(TEXTS, **exact)[0], embed(TEXTS, Job(), **exact)[0])


def test_a_notice_that_comes_with_new_rows_leaves_the_old_vectors_of_use(embed):
    notice = " ".join(
        f"this message is private and clause {n} of our terms applies" for n in "abcdef"
    )
    signed = [f"{text}\n\n{notice}" for text in TEXTS[20:]]
    embed(TEXTS[:20])
    found, count = embed(TEXTS[:20] + signed)
    assert count == 40
    np.testing.assert_allclose(found, embed(TEXTS, Job())[0], atol=1e-2)


def test_a_cell_that_cannot_be_read_is_reported_each_time(embed, tmp_path):
    jobs = [Job(cache=tmp_path / name) for name in "ab"]
    counts = [embed(["", *TEXTS], job)[1] for job in jobs]
    assert counts == [61, 1] and jobs[0].warnings == jobs[1].warnings != []


def test_it_is_private_holds_no_text_and_the_run_folder_does_without_it(
    embed, user_cache, tmp_path
):
    embed(TEXTS, Job())  # as the estimators and the server embed
    assert not user_cache.exists()
    embed(TEXTS)
    file, job = file_in(user_cache), Job(cache=tmp_path / "stages")
    assert file.parent.stat().st_mode & 0o777 == 0o700
    assert TEXTS[0].encode() not in file.read_bytes()
    first = embed(TEXTS, job)
    file.unlink()
    assert embed(TEXTS, job)[1] == first[1] == 0


def test_the_oldest_go_first_and_a_job_that_would_fill_it_stays_out(embed, user_cache, monkeypatch):
    most = 400_000
    monkeypatch.setenv(SIZE_VARIABLE, str(most / 1e9))
    width = embed(TEXTS)[0].shape[1]
    count = most // (4 * width) // 3
    parts = [[f"{TEXTS[n % 60]} {part} {n}" for n in range(count)] for part in range(4)]
    for part in parts:
        embed(part)
        assert file_in(user_cache).stat().st_size <= most
    before = file_in(user_cache).read_bytes()
    assert embed(parts[2] + parts[3])[1] == 2 * count and file_in(user_cache).read_bytes() == before
    assert (embed(parts[-1])[1], embed(TEXTS)[1]) == (0, 60)


@pytest.mark.parametrize("damage", ["header", "cut", "vectors", "locked", "no folder"])
def test_a_damaged_or_unusable_cache_costs_only_time(embed, user_cache, monkeypatch, damage):
    expected, file = embed(TEXTS)[0], file_in(user_cache)
    monkeypatch.setattr("mdrl_scale.data.content.vector_cache._PATIENCE", 0)
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        if damage in ("header", "cut"):
            file.write_bytes(b"x" * 5000 if damage == "header" else file.read_bytes()[:40_000])
        elif damage == "vectors":
            database.execute("UPDATE vectors SET vector = zeroblob(length(vector))")
        elif damage == "locked":
            database.execute("BEGIN EXCLUSIVE")
        else:
            monkeypatch.setenv("MDRL_SCALE_CACHE", str(file))
        found, count = embed(TEXTS)
    assert count == 60 and np.array_equal(found, expected)
    assert embed(TEXTS)[1] == (60 if damage == "no folder" else 0)


@pytest.mark.parametrize("size", ["lots", "-1", "nan"])
def test_a_size_that_is_no_number_is_refused(embed, monkeypatch, size):
    monkeypatch.setenv(SIZE_VARIABLE, size)
    with pytest.raises(InputError, match=SIZE_VARIABLE):
        embed(TEXTS)


MANY = [f"{TEXTS[n % 60]} {TEXTS[n // 60]}" for n in range(3000)]


def embed_together(ranks, backbone, folder):
    return vectors_of(MANY, backbone, Job(ranks=ranks, cache=folder))


@pytest.mark.slow
def test_ranks_fill_it_together(embed, tiny, tmp_path):
    together = on_ranks(2, embed_together, tiny, tmp_path / "stages")[0]
    alone, count = embed(MANY)
    assert count == 0 and np.array_equal(alone, together)
