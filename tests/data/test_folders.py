"""Folders and archives in which a file is a row."""

import io
import tarfile
import zipfile
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from mdrl_scale.config import DataSettings
from mdrl_scale.data.formats import folder_table
from mdrl_scale.data.formats.share import Share
from mdrl_scale.errors import InputError
from mdrl_scale.load import dataset_from_arrays, load_dataset
from mdrl_scale.load.files import open_data
from mdrl_scale.runtime.job import Job
from tests.support.content import encoded, picture, texts

PNG = [encoded(picture("red", number)) for number in range(24)]
BODY = texts(12)[0]


def write(path, files):
    """Write a folder, a tar or a zip. A list of names gets an image each."""
    files = files if isinstance(files, dict) else dict(zip(files, PNG, strict=False))
    files = {name: one.encode() if isinstance(one, str) else one for name, one in files.items()}
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
    elif path.suffix == ".tar":
        with tarfile.open(path, "w") as archive:
            for name, data in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    else:
        for name, data in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    return path


def load(path, **settings):
    return load_dataset(DataSettings(path=str(path), **settings), Job(), need_labels=False)


def labels(data):
    return [data.labels.target.classes[code] if code >= 0 else None for code in data.labels.values]


def by_id(data, values):
    return dict(zip(data.ids.to_pylist(), values, strict=True))


def hashes(cells):
    data = cells if hasattr(cells, "content") else dataset_from_arrays(cells)
    return data.content[0].hashes.tolist()


@pytest.mark.parametrize("place", ["photos", "photos.zip", "photos.tar"])
@pytest.mark.parametrize(
    "layout",
    [
        "train/cat:cat train/dog:dog val/cat:cat test:",
        "Training/cat:cat Training/dog:dog Test_set/dog:dog",
        "all/train2017/cat:cat all/train2017/dog:dog all/val2017/dog:dog",
        "seg_train/seg_train/cat:cat seg_train/seg_train/dog:dog seg_pred/seg_pred:",
        "train/cat/images:cat train/dog/images:dog val/images: test/unknown:",
        "train/cat:cat train/dog:dog to_do:",
        "train/cat:cat train/dog:dog test/mixed:",
        "labeled/cat:cat labeled/dog:dog unlabeled/may: unlabeled/june:",
        "train/cat:cat train/dog:dog .:",
        "images/train/cat:cat images/train/dog:dog images/test: .:",
        "trn/cat:cat trn/dog:dog tst/cat:cat tst/dog:dog a: b: c:",
        "labeled/cat:cat labeled/dog:dog unlabeled:",
        "train/bus:bus train/train:train test/train:train",
        # Classes that are merely called as splits are.
        "train:train bus:bus car:car",
        "train/steam:train train/diesel:train bus/city:bus bus/school:bus",
        "valid:valid invalid:invalid",
        "test/a:test test/b:test control/a:control control/b:control",
        "bullet_train:bullet_train freight_train:freight_train",
        "cat/train:cat cat/test:cat dog/train:dog",
    ],
)
def test_the_class_lies_below_the_split(tmp_path, place, layout):
    pairs = (pair.split(":") for pair in layout.split())
    expected = {f"{folder}/0.png".removeprefix("./"): name or None for folder, name in pairs}
    data = load(write(tmp_path / place, list(expected)), label="folder")
    assert by_id(data, labels(data)) == expected and data.features.shape[1] == 0
    assert by_id(data, hashes(data)) == dict(zip(expected, hashes(PNG), strict=False))


def test_a_split_can_be_left_unlabelled(tmp_path):
    write(tmp_path, ["test/cat/0.png", "train/cat/0.png", "train/dog/0.png"])
    assert labels(load(tmp_path, label="folder", unlabelled="test")) == [None, "cat", "dog"]


def test_splits_with_no_class_folders_are_no_classes(tmp_path):
    write(tmp_path, ["test/0.png", "train/0.png"])
    with pytest.raises(InputError, match=r"no class folders.*data.label=split"):
        load(tmp_path, label="folder")
    assert labels(load(tmp_path, label="split")) == ["test", "train"]


@pytest.mark.parametrize("place", ["shard", "shard.tar", "shard.zip"])
def test_each_image_takes_the_class_of_its_sample(tmp_path, place):
    expected = {
        "a.input.png": "x",
        "b.input.png": "y",
        "c.input.png": None,
        "d.left.png": "x",
        "d.right.png": "x",
        "scan_2024.05.01.png": "y",
        "scan_2024.05.02.png": None,
        "v1.2/e.png": "x",
        "v1.2/e.2.png": None,
    }
    classes = {"a": "x", "b.output": "y", "d": "x\n", "scan_2024.05.01": "y", "v1.2/e": "x"}
    files = {f"{stem}.cls": text for stem, text in (classes | {"scan_2024.05.03": "x"}).items()}
    path = write(tmp_path / place, files | dict(zip(expected, PNG, strict=False)))
    data = load(path, label="cls", group="sample")
    assert by_id(data, labels(data)) == expected
    assert len(set(data.labels.groups)) == 8 and data.labels.groups[3] == data.labels.groups[4]


def test_shards_of_one_name_in_two_folders(tmp_path):
    for split in "test", "train":
        (tmp_path / split).mkdir()
        write(tmp_path / split / "0.tar", ["0.png"])
    assert load(tmp_path).ids.to_pylist() == ["test/0.tar/0.png", "train/0.tar/0.png"]


@pytest.mark.parametrize("files", [dict(zip("abcdefg", PNG, strict=False)), dict(enumerate(BODY))])
def test_shares_of_a_zip_meet(tmp_path, monkeypatch, files):
    monkeypatch.setattr(folder_table, "_READ_ROWS", 2)
    kind, ending = ("text", "txt") if 0 in files else ("image", "png")
    path = write(tmp_path / "a.zip", {f"{name}.{ending}": one for name, one in files.items()})
    table = open_data(DataSettings(path=str(path)), [kind])
    shares = (table.shared(Share(Fraction(n, 3), Fraction(n + 1, 3))) for n in range(3))
    cells = [cell for share in shares for cell in share.read([kind])[kind].to_pylist()]
    assert [cell if kind == "text" else cell["bytes"] for cell in cells] == list(files.values())


def test_zips_that_are_not_read_say_to_unpack(tmp_path):
    table = "size,label\n1.5,a\n2.5,b\n"
    for files in (
        {"t.csv": table},
        {"0.txt": table, "1.txt": table},
        {"t.csv": table, "0.png": PNG[0]},
    ):
        with pytest.raises(InputError, match="Unpack it"):
            load(write(tmp_path / "a.zip", files), label="label")
    assert hashes(load(tmp_path / "a.zip", image="image")) == hashes(PNG[:1])
    locked = bytearray(write(tmp_path / "b.zip", ["0.png"]).read_bytes())
    locked[locked.rindex(b"PK\x01\x02") + 8] |= 1
    for data, message in (locked, "password.*Unpack it"), (locked[:-30], "truncated"):
        (tmp_path / "b.zip").write_bytes(data)
        with pytest.raises(InputError, match=message):
            load(tmp_path / "b.zip")


def test_a_zip_beside_its_images_is_passed_over(tmp_path):
    write(write(tmp_path, [f"{n}.png" for n in range(10)]) / "old.zip", ["x.png"] * 20)
    assert hashes(load(tmp_path)) == hashes(PNG[:10])


NAMES, CLASSES = [f"{number}.png" for number in range(12)], ["cat", "dog"] * 6


def write_splits(folder, name="metadata.csv", **columns):
    """The same twelve names in train and in test, and a table of those in train."""
    write(folder, [f"{split}/{name}" for split in ("train", "test") for name in NAMES])
    frame = pd.DataFrame({"file_name": NAMES, "label": CLASSES, **columns})
    if name.endswith("jsonl"):
        frame.to_json(folder / "train" / name, orient="records", lines=True)
    else:
        (frame.to_csv if name.endswith("csv") else frame.to_parquet)(
            folder / "train" / name, index=False
        )


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl", "metadata.parquet", "t.csv"])
@pytest.mark.parametrize("settings", [{}, {"image": "file_name"}])
def test_images_that_no_table_lists_are_unlabelled_rows(tmp_path, name, settings):
    write_splits(tmp_path, name)
    data = load(tmp_path, label="label", **settings)
    assert hashes(data) == hashes(PNG) and labels(data) == CLASSES + [None] * 12
    assert data.ids.to_pylist() == [f"{s}/{name}" for s in ("train", "test") for name in NAMES]
    assert len(load(tmp_path / "train" / name, image="file_name").labels.values) == 12


def test_answers_by_row_number_hold_beside_unlisted_images(tmp_path):
    write_splits(tmp_path / "photos")
    write(tmp_path, {"answers.csv": "id,label\n3,new\ntest/1.png,new\n"})
    data = load(tmp_path / "photos", label="label", labels=str(tmp_path / "answers.csv"))
    assert [row for row, name in enumerate(labels(data)) if name == "new"] == [3, 13]


def test_columns_that_the_unlisted_images_lack_are_used_only_if_named(tmp_path):
    size = np.random.default_rng(0).normal(size=12)
    write_splits(tmp_path, size=size, key=range(12))
    data = load(tmp_path, label="label", id="key")
    assert data.features.shape == (24, 0) and data.ids[-1].as_py() == "test/11.png"
    data = load(tmp_path, label="label", features=["size", "file_name"])
    assert np.allclose(data.features[:12][:, 0], size) and hashes(data) == hashes(PNG)


def test_a_table_with_features_of_its_own_keeps_its_rows(tmp_path):
    write_splits(tmp_path, "t.csv", size=np.random.default_rng(0).normal(size=12))
    assert not load(tmp_path, label="label").content
    data = load(tmp_path, label="label", image="file_name")
    assert data.features.shape == (12, 1) and "Left out 12 images" in data.notes[0]


def test_names_that_repeat_across_splits_are_images(tmp_path):
    write_splits(tmp_path)
    expected = hashes(PNG[12:] + PNG[:12]), [None] * 12 + CLASSES
    pd.DataFrame({"file_name": NAMES}).to_csv(tmp_path / "test/metadata.csv", index=False)
    data = load(tmp_path, label="label", id="file_name")
    assert (hashes(data), labels(data)) == expected and data.ids[0].as_py() == "test/0.png"
    frame = pd.DataFrame({"file_name": NAMES, "label": None})
    frame.to_csv(tmp_path / "test/metadata.csv", index=False)
    for path in tmp_path, tmp_path / "*/metadata.csv":
        data = load(path, label="label")
        assert (hashes(data), labels(data)) == expected and data.features.shape[1] == 0


def test_metadata_is_passed_over_when_the_folder_is_asked_for(tmp_path):
    write_splits(tmp_path)
    table = open_data(DataSettings(path=str(tmp_path)), ["folder", "image"])  # as a model asks
    assert table.read(["id"])["id"].to_pylist()[:2] == ["test/0.png", "test/1.png"]


def test_repeated_paths_are_no_category_unless_they_name_no_file(tmp_path):
    paths = [str(write(tmp_path, NAMES) / name) for name in NAMES] * 3
    assert hashes(dataset_from_arrays(pd.DataFrame({"p": paths}))) == hashes(PNG[:12] * 3)
    size = np.random.default_rng(0).normal(size=36)
    for names, width in (paths, 1), ([f"web/{name}" for name in NAMES] * 3, 13):
        pd.DataFrame({"p": names, "size": size}).to_csv(tmp_path / "t.csv", index=False)
        assert load(tmp_path / "t.csv").features.shape == (36, width)


@pytest.mark.parametrize("place", ["reviews", "reviews.zip", "reviews.tar"])
def test_a_text_file_is_a_row(tmp_path, place):
    rows = {
        "test/neg/0_2.txt": ("Dear Sir,\r\nsee the folder, please\r\n", "utf-8"),
        "train/neg/_1.txt": ('Dear Sir,\na "café", and more', "cp1252"),
        "train/pos/2.TXT": ("Dear Sir,\n卡在哪里", "utf-16"),
        "train/pos/3.txt": ("Dear Sir,\nnaïve", "utf-8-sig"),
        "train/unsup/4.txt": ("", "utf-8"),
        "train/unsup/5.txt": ("Dear Sir,\n10 out of 10", "utf-8"),
    }
    files = {name: text.encode(encoding) for name, (text, encoding) in rows.items()}
    beside = {"README.txt": "About", "imdb.vocab": "a", "logo.png": PNG[0], "more.csv": "a\n1\n"}
    data = load(write(tmp_path / place, files | beside), label="folder", unlabelled="unsup")
    assert by_id(data, labels(data)) == dict(
        zip(rows, ["neg", "neg", "pos", "pos", None, None], strict=True)
    )
    assert hashes(data) == hashes([text for text, _ in rows.values()])


def test_text_files_with_their_labels_in_a_file_or_with_none(tmp_path):
    bodies = [
        f"{one}, {two}\n{two}.\n\nBye, {one}" for one, two in zip(BODY, BODY[::-1], strict=True)
    ]
    write(tmp_path, {f"{number}.txt": body for number, body in enumerate(bodies)})
    assert hashes(load(tmp_path)) == hashes(bodies)
    write(tmp_path, {"labels.txt": "id,label\n0.txt,a\n11.txt,b\n"})
    assert labels(load(tmp_path, labels=str(tmp_path / "labels.txt"))) == ["a", *[None] * 10, "b"]


@pytest.mark.parametrize(
    "head, line, settings",
    [
        ("size,kind\n", "{0}.5,{2}", {}),
        ("size;kind\n", "{0},5;{2}", {"label": "kind"}),
        ("", "{0}.5 0.{0}", {}),
        ("", "{0}.5\tsome {2}\tyes", {}),
        ("body\n", "{1}", {}),
        ("", "__label__{2} {1}", {}),
        ("text\tfolder\n", "{1}\t{2}", {"label": "folder", "text": "text"}),
        ("", "{1}", {"header": 0, "delimiter": "tab"}),
    ],
)
def test_shards_named_txt_stay_a_table(tmp_path, head, line, settings):
    lines = [line.format(n * 7 % 12, BODY[n], CLASSES[n]) + "\n" for n in range(12)]
    write(tmp_path, {f"part-{n}.txt": head + "".join(lines[n::3]) for n in range(3)})
    assert len(load(tmp_path, **settings).labels.values) == 12
