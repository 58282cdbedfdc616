"""Texts and images as users store them, and their cached vectors."""

import json
import os
import shutil
import tarfile
import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image

from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backbone.base import Backbone
from mdrl_scale.config import Config, DataSettings
from mdrl_scale.data.content import vectors
from mdrl_scale.data.content.column import objects
from mdrl_scale.data.content.embed import embed_content
from mdrl_scale.data.text.modality import Texts
from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.load import dataset_from_arrays, load_dataset
from mdrl_scale.runtime.job import Job
from tests.support.content import encoded, picture, texts, write_photos, write_table
from tests.support.ranks import on_ranks

BODY, LABEL, _ = texts(30)
BODY[:4] = ['He said, "pay"; then\nleft', "Café 卡在哪里 🙂", "", "=1+1 <b>now</b>"]


def load(path, job=None, **settings):
    return load_dataset(DataSettings(path=str(path), **settings), job or Job(), need_labels=False)


def hashes(data):
    return data.content[0].hashes.tolist()


def ids(data):
    return data.ids.to_pylist()


def labels(data):
    return [data.labels.target.classes[code] if code >= 0 else None for code in data.labels.values]


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "b.csv": lambda frame, path: frame.to_csv(path, sep=";", encoding="utf-8-sig"),
    "c.csv.gz": lambda frame, path: frame.replace("", "NA").to_csv(path, index=False),
    "d.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "e.csv": lambda frame, path: path.write_bytes(
        unicodedata.normalize("NFD", frame.to_csv(index=False)).replace("\n", "\r\n").encode()
    ),
    "f.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "g.parquet": lambda frame, path: frame.astype("category").to_parquet(path),
    "h.feather": lambda frame, path: frame.to_feather(path),
    "i.xlsx": lambda frame, path: frame.to_excel(
        path, index=False, sheet_name="rows", engine="openpyxl"
    ),
}


@pytest.mark.parametrize("named", ["body", None])
@pytest.mark.parametrize("name", WRITERS)
def test_text_in_every_format(tmp_path, name, named):
    body = [text.lstrip("=") for text in BODY]  # a workbook would take it for a formula
    keys = [f"T-{row:04x}" for row in range(30)]
    WRITERS[name](pd.DataFrame({"key": keys, "body": body, "label": LABEL}), tmp_path / name)
    data = load(tmp_path / name, label="label", text=named)
    assert [one.name for one in data.content] == ["body"] and data.features.shape == (30, 0)
    assert hashes(data) == hashes(dataset_from_arrays(body)) and labels(data) == LABEL


def test_texts_and_images_from_python(tmp_path):
    expected = hashes(dataset_from_arrays(BODY))
    holes = [text or None for text in BODY]
    columns = pd.Series(holes), pd.Series(holes, dtype="string"), pl.Series(holes), pa.array(holes)
    frames = pd.DataFrame({"t": holes}), pl.DataFrame({"t": holes}), pa.table({"t": holes})
    for X in (tuple(BODY), np.array(BODY), np.array(BODY)[:, None], *columns, *frames):
        assert hashes(dataset_from_arrays(X)) == expected
    names = [tmp_path / name for name in write_photos(tmp_path)]
    opened, raw = [Image.open(name) for name in names], [name.read_bytes() for name in names]
    for X in (names, list(map(str, names)), raw, opened, pd.DataFrame({"p": objects(opened)})):
        (content,) = dataset_from_arrays(X).content
        assert content.kind == "image" and len(set(content.hashes)) == len(names)
    with pytest.raises(InputError, match="Expected a 2D array"):
        dataset_from_arrays(["1", "2.5"])


def test_a_table_with_other_columns_uses_no_text_and_no_backbone(tmp_path, monkeypatch):
    monkeypatch.delattr(BackboneSpec, "find")
    size = np.random.default_rng(0).normal(size=30)
    data = load(write_table(tmp_path / "t.parquet", body=BODY, size=size))
    assert embed_content(data, Config(), Job()) is data and "data.text" in " ".join(data.notes)
    assert np.allclose(data.features[:][:, 0], size) and data.features.shape[1] == 1


def test_identifiers_alone_are_not_taken_for_text(tmp_path):
    with pytest.raises(InputError, match="no column to learn from"):
        load(write_table(tmp_path / "t.parquet", key=[f"a{n:032x}" for n in range(99)]))


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"text": "bdy"}, "data.text: .* Did you mean 'body'"),
        ({"text": "body", "image": "body"}, "named twice"),
        ({"text": "label", "label": "label"}, "named twice"),
    ],
)
def test_wrong_columns(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        load(write_table(tmp_path / "t.parquet", body=BODY, label=LABEL), **settings)


@pytest.fixture
def photos(tmp_path):
    write_photos(tmp_path / "photos")
    return tmp_path / "photos"


def test_a_folder_with_what_lies_about_in_one(photos, tmp_path):
    clean = load(photos, label="folder")
    assert ids(clean)[:2] == ["9.png", "10.png"] and "blue/0.png" in ids(clean)
    assert labels(clean) == [name.rpartition("/")[0] or None for name in ids(clean)]
    for junk in (
        ".DS_Store",
        "red/._2.png",
        "__MACOSX/red/2.png",
        "Thumbs.db",
        "notes.txt",
        "a.csv",
    ):
        (photos / junk).parent.mkdir(parents=True, exist_ok=True)
        (photos / junk).write_text("junk")
    (photos / "red").rename(tmp_path / "elsewhere")
    (photos / "red").symlink_to(tmp_path / "elsewhere")
    (photos / "blue/loop").symlink_to(photos)
    messy = load(photos, label="folder")
    assert (ids(messy), hashes(messy), labels(messy)) == (ids(clean), hashes(clean), labels(clean))


def test_odd_file_names(tmp_path):
    for number, name in enumerate([b"_DSC1.PNG", b"caf\xe9.png", b"a, b.png"]):
        picture("red", number).save(tmp_path / os.fsdecode(name))
    data = load(tmp_path)
    assert ids(data) == ["_DSC1.PNG", "a, b.png", r"caf\xe9.png"] and len(set(hashes(data))) == 3


def test_labels_for_a_folder_in_a_file_and_the_folder_is_no_feature(photos):
    (photos / "labels.csv").write_text("file,label\n9.png,x\nred/2.png,y\n")
    data = load(photos, labels=str(photos / "labels.csv"))
    assert data.features.shape == (21, 0)
    assert {n: c for n, c in zip(ids(data), labels(data), strict=True) if c} == {
        "9.png": "x",
        "red/2.png": "y",
    }


@pytest.mark.parametrize("name", ["t.csv", "t.json", "t.txt"])
@pytest.mark.parametrize("label", ["label", "folder"])
def test_a_table_with_the_label_stays_a_table(photos, name, label):
    frame = pd.DataFrame({"size": np.random.default_rng(0).normal(size=30), label: LABEL})
    (photos / name).write_text(
        frame.to_json(orient="records") if "json" in name else frame.to_csv()
    )
    (photos / "old.tar.gz").write_text("anything")
    assert load(photos, label=label).features.shape == (30, 1)


def test_paths_start_at_the_folder_of_their_own_shard(tmp_path):
    for seed, name in enumerate("ab"):
        files = list(write_photos(tmp_path / name, labelled=0, others=3, seed=seed))
        write_table(tmp_path / name / "rows.parquet", file=files)
    expected = hashes(load(tmp_path / "*/*.png"))
    assert hashes(load(tmp_path / "*/rows.parquet", image="file")) == expected


def test_awkward_files_of_text(tmp_path):
    body = ["one; two | three", "", "four; five | six"] * 9
    pd.DataFrame({"body": body, "label": None}).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame({"body": body}).to_csv(tmp_path / "b.csv", index=False)
    for name, label in ("a.csv", "label"), ("b.csv", None):
        data = load(tmp_path / name, text="body", label=label)
        assert hashes(data) == hashes(dataset_from_arrays(body))
    (tmp_path / "c.jsonl").write_text('{"body": "cut \\ud83d"}\n{"body": "cut ?"}\n')
    assert len(set(hashes(load(tmp_path / "c.jsonl", text="body")))) == 1
    lines = [f"text, of line {number}" for number in range(20)]
    (tmp_path / "d.txt").write_text("\n".join(lines))
    data = load(tmp_path / "d.txt", header=0, delimiter="tab")
    assert hashes(data) == hashes(dataset_from_arrays(lines))
    assert "data.header=0" in load(tmp_path / "d.txt", delimiter="tab").notes[-1]


def test_tables_beside_pictures_stay_tables(photos):
    write_table(photos / "t.parquet", size=np.random.default_rng(0).normal(size=50))
    assert load(photos).features.shape == (50, 1)


def test_tar_shards(photos, tmp_path):
    clean = load(photos, label="folder")
    expected = sorted(zip(hashes(clean), labels(clean), strict=True))
    (tmp_path / "shards").mkdir()
    with tarfile.open(tmp_path / "whole.tar", "w") as archive:
        archive.add(photos, "photos")
    for shard in range(2):  # as WebDataset has them
        with tarfile.open(tmp_path / f"shards/{shard}.tar", "w") as archive:
            for number, name in enumerate(ids(clean)[shard::2]):
                archive.add(photos / name, f"{number}.png")
                (tmp_path / "cls").write_text(name.rpartition("/")[0] + "\n")
                archive.add(tmp_path / "cls", f"{number}.cls")
    picture("red", 0).save(tmp_path / "shards/preview.png")
    for path, label in ("whole.tar", "folder"), ("shards", "cls"), ("shards/*.tar", "cls"):
        data = load(tmp_path / path, label=label)
        assert sorted(zip(hashes(data), labels(data), strict=True)) == expected
    assert ids(data)[0] == "0.tar/0.png"
    (tmp_path / "cut.tar").write_bytes((tmp_path / "whole.tar").read_bytes()[:30_000])
    (tmp_path / "packed.tar.gz").write_text("anything")
    for name, message in ("cut.tar", "truncated"), ("packed.tar.gz", "Unpack it"):
        with pytest.raises(InputError, match=message):
            load(tmp_path / name)


@pytest.mark.parametrize("named", ["picture", None])
def test_columns_of_paths_and_bytes(photos, tmp_path, named):
    clean = load(photos)
    paths = [f"photos/{name}" for name in ids(clean)]
    raw = [(tmp_path / path).read_bytes() for path in paths]
    for column in (
        paths,
        [str(tmp_path / path) for path in paths],
        [path.replace("/", "\\") for path in paths],
        raw,
        [{"bytes": data, "path": "gone.png"} for data in raw],
        [{"bytes": None, "path": path} for path in paths],
    ):
        data = load(write_table(tmp_path / "t.parquet", picture=column), image=named)
        assert hashes(data) == hashes(clean)


def embedded(data, backbone, job=None):
    return embed_content(data, Config.from_dict({"backbone": backbone}), job or Job())


def test_unusable_images_are_counted_and_named(photos, tiny, tmp_path):
    (photos / "cut.png").write_bytes(encoded(picture("red", 0))[:500])
    paths = ["photos/9.png", "photos/cut.png", "gone.png", "https://example.invalid/a.png", None]
    job, path = Job(), write_table(tmp_path / "t.parquet", p=paths, key=list("abcde"))
    data = embedded(load(path, image="p", id="key"), tiny, job)
    assert data.unreadable.tolist() == [False, True, True, True, True]
    assert job.warnings[0]["message"] == (
        "4 of the images in 'p' cannot be used. By id: 'b' is truncated or damaged; 'c' is not "
        "found; 'd' is a web address, which is never fetched; 'e' is empty."
    )
    with pytest.raises(InputError, match="No image of 'key' can be read: the first is not found"):
        embedded(load(path, image="key", features="key"), tiny)


def test_a_file_that_was_out_of_reach_is_tried_again(photos, tiny, tmp_path):
    data, job = load(photos), Job(cache=tmp_path / "stages")
    (photos / "9.png").rename(tmp_path / "away")
    assert embedded(data, tiny, job).unreadable.sum() == 1
    (tmp_path / "away").rename(photos / "9.png")
    assert not embedded(load(photos), tiny, job).unreadable.any()


def test_a_column_that_is_often_empty_is_optional(tiny):
    title = texts(30, seed=1)[0]
    title[2] = title[7] = ""
    frame = pd.DataFrame({"title": title[:7] + BODY[7:], "notes": [None] * 15 + title[15:]})
    data = embedded(dataset_from_arrays(frame, text=["title", "notes"]), tiny)
    assert np.flatnonzero(data.unreadable).tolist() == [2]
    assert np.array_equal(data.featuriser.unreadable(data.features[:]), data.unreadable)


@pytest.fixture
def seen(monkeypatch):
    """The cells that reach a backbone, in blocks of eight, with no cache but the job's."""
    cells, embed = [], Backbone.embed
    monkeypatch.setattr(Backbone, "embed", lambda self, run: cells.extend(run) or embed(self, run))
    monkeypatch.setattr(Texts, "block_rows", 8)
    monkeypatch.setattr(vectors, "_HELD_BYTES", 0)
    monkeypatch.setenv("MDRL_SCALE_VECTORS_GB", "0")
    return cells


def test_each_text_is_embedded_once_whatever_the_job(tiny, tmp_path, seen):
    order = np.r_[:30, np.random.default_rng(0).integers(30, size=70)]
    data, job = dataset_from_arrays([BODY[row] for row in order]), Job(cache=tmp_path)
    first = embedded(data, tiny, job).features[:]
    assert len(seen) == 30 and np.array_equal(first, first[order])
    assert np.array_equal(embedded(data, tiny, replace(job, seed=1)).features[:], first)
    assert len(seen) == 30
    embedded(dataset_from_arrays([*BODY, "one more"]), tiny, job)
    assert len(seen) == 30 + 7


def test_a_stopped_job_and_a_damaged_block_cost_one_block(tiny, tmp_path, seen, monkeypatch):
    data, job, save = dataset_from_arrays(BODY), Job(cache=tmp_path), vectors.save_bundle
    with monkeypatch.context() as patch, pytest.raises(Preempted):
        patch.setattr(vectors, "save_bundle", lambda *what: save(*what) or job.stop.set())
        embedded(data, tiny, job)
    job.stop.clear()
    whole = embedded(data, tiny, job).features[:]
    assert len(seen) == 30
    block = max(tmp_path.glob("backbone-*/*/vectors.npy"), key=lambda path: path.stat().st_size)
    block.write_bytes(block.read_bytes()[:-4] + b"junk")
    assert np.array_equal(embedded(data, tiny, job).features[:], whole) and len(seen) == 38


def test_blocks_of_a_backbone_that_has_changed_are_not_mixed(tiny, tmp_path, seen, monkeypatch):
    job, probed = Job(cache=tmp_path), Backbone.probed
    embedded(dataset_from_arrays(BODY[:16]), tiny, job)
    monkeypatch.setattr(Backbone, "probed", lambda self: -probed(self))
    (folder,) = tmp_path.glob("backbone-*/")
    with pytest.raises(InputError, match=f"Delete {folder} and run again"):
        embedded(dataset_from_arrays(BODY), tiny, job)
    shutil.rmtree(folder)
    assert embedded(dataset_from_arrays(BODY), tiny, job).features.shape == (30, 64)


def embed_on_rank(ranks, path, backbone, cache):
    Texts.block_rows, cells, embed = 8, [], Backbone.embed
    Backbone.embed = lambda self, run: cells.extend(run) or embed(self, run)
    job = Job(ranks=ranks, cache=cache)
    data = load(path, job, text="body")
    features = embedded(data, backbone, job).features[:]
    count = len(cells)
    assert np.array_equal(embedded(data, backbone, replace(job, cache=None)).features[:], features)
    return features, count


@pytest.mark.slow
def test_ranks_share_the_blocks_and_one_rank_reuses_them(tiny, tmp_path, seen):
    (tmp_path / "rows").mkdir()
    for shard, span in enumerate([slice(0, 7), slice(7, 30)]):
        lines = (json.dumps({"body": text}) + "\n" for text in BODY[span] + BODY[:3])
        (tmp_path / f"rows/{shard}.jsonl").write_text("".join(lines))
    one, two = on_ranks(2, embed_on_rank, tmp_path / "rows", tiny, tmp_path / "stages")
    assert (one[1], two[1]) == (16, 14)
    data = load(tmp_path / "rows", text="body")
    assert np.array_equal(embedded(data, tiny, Job(cache=tmp_path / "stages")).features[:], two[0])
    assert seen == [] and np.allclose(embedded(data, tiny).features[:], one[0], atol=1e-5)
