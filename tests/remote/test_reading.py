"""What is read from an address is what a local copy gives, or else a clear error."""

import io
import os
import tarfile
import uuid
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler

import fsspec
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from PIL import Image
from safetensors.numpy import save_file

from mdrl_scale.backbone.cells import Unreadable
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.references import file_cell
from mdrl_scale.errors import InputError, MDRLError
from mdrl_scale.load import features, load_dataset
from mdrl_scale.remote import blocks
from mdrl_scale.remote.paths import as_path, look_again
from mdrl_scale.runtime.job import Job
from tests.support.bucket import HOST, serving

ROWS = 60
X = np.random.default_rng(0).normal(size=(ROWS, 4)).astype(np.float32)
Y = np.arange(ROWS) % 3
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=Y)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)


def picture(number):
    Image.new("RGB", (8, 8), (number, 0, 0)).save(file := io.BytesIO(), "png")
    return file.getvalue()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The same rows in every format, with their labels, classes and edges."""
    folder = tmp_path_factory.mktemp("formats")
    FRAME.to_csv(folder / "rows.csv.gz", index=False)
    FRAME.to_json(folder / "rows.jsonl", orient="records", lines=True)
    FRAME.to_feather(folder / "rows.arrow")
    FRAME.to_excel(folder / "rows.xlsx", index=False)
    FRAME.to_parquet(folder / "shards", partition_cols=["y"], index=False)
    (folder / "shards/_SUCCESS").touch()
    np.save(folder / "X.npy", X)
    np.save(folder / "columns.npy", np.asfortranarray(X))
    np.save(folder / "y.npy", Y)
    np.savez(folder / "named.npz", X=X, y=Y)
    scipy.sparse.save_npz(folder / "sparse.npz", scipy.sparse.csr_matrix(X))
    save_file({"X": X}, folder / "X.safetensors")
    np.c_[np.full(ROWS, 4, "<u4").view("<f4"), X].tofile(folder / "X.fvecs")
    (folder / "classes.txt").write_text("0\n1\n2\n")
    (folder / "edges.csv").write_text("source,target\n0,1\n1,2\n")
    names = [f"{'ab'[number % 2]}/{number} é?x=1.png" for number in range(12)]
    with (
        zipfile.ZipFile(folder / "photos.zip", "w") as zipped,
        tarfile.open(folder / "photos.tar", "w") as tar,
    ):
        for number, name in enumerate(names):
            for file, content in (
                (folder / "texts" / f"{name}.txt", f"The text of letter {number}".encode()),
                (folder / "listed" / name, picture(number)),
                (folder / "photos" / name, picture(number)),
            ):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
            zipped.write(file, name)
            tar.add(file, name)
    listed = pd.DataFrame({"file_name": names, "y": Y[:12]})
    listed[:10].to_csv(folder / "listed/metadata.csv", index=False)
    paths = listed.assign(file_name="../photos/" + listed.file_name)
    (folder / "tables").mkdir()
    paths.to_csv(folder / "tables/paths.csv", index=False)
    return folder


@pytest.fixture(scope="module", params=["memory", "s3"])
def address(request, folder):
    if request.param == "s3":
        store = request.getfixturevalue("store")
        files, root = store.files, store.new_bucket()
    else:
        files, root = fsspec.filesystem("memory"), f"memory://{uuid.uuid4().hex}"
    for file in filter(os.path.isfile, folder.rglob("*")):
        files.pipe_file(f"{root}/{file.relative_to(folder)}", file.read_bytes())
    return root


CASES = [
    *({"path": f"rows.{end}", "label": "y"} for end in ("csv.gz", "jsonl", "arrow", "xlsx")),
    *({"path": path, "label": "y"} for path in ("shards", "shards/", "shards/y=[01]/*.parquet")),
    *({"path": f"X.{end}", "labels": "y.npy"} for end in ("npy", "safetensors", "fvecs")),
    *({"path": path, "labels": "y.npy"} for path in ("columns.npy", "sparse.npz")),
    {"path": "named.npz", "label": "y"},
    {"path": "X.npy", "labels": "y.npy", "truth": "y.npy", "classes": "classes.txt"},
    {"path": "X.npy", "labels": "y.npy", "edges": "edges.csv"},
    *({"path": path, "label": "folder"} for path in ("photos", "photos/*/*.png", "texts")),
    *({"path": path, "label": "folder"} for path in ("photos.zip", "photos.tar")),
    {"path": "listed", "label": "y"},
    {"path": "tables/paths.csv", "label": "y", "image": "file_name"},
]


def load(root, case, job=None):
    files = {"path", "labels", "truth", "classes", "edges"}
    settings = {key: f"{root}/{value}" if key in files else value for key, value in case.items()}
    return load_dataset(DataSettings(**settings), job or Job())


@pytest.mark.parametrize("case", CASES, ids=lambda case: ",".join(case.values()))
def test_every_format_gives_what_its_local_copy_gives(folder, address, case):
    local, remote = load(folder, case), load(address, case)
    assert remote.key == local.key  # of the features, and of the bytes of each image
    assert (remote.ids is None and local.ids is None) or remote.ids.equals(local.ids)
    np.testing.assert_array_equal(remote.labels.values, local.labels.values)
    assert remote.notes == [note.replace(str(folder), address) for note in local.notes]
    if local.edges is not None:
        assert (remote.edges != local.edges).nnz == 0


def test_rows_of_an_array_are_read_on_demand(address, monkeypatch):
    from mdrl_scale.data.formats import arrays, matrices

    monkeypatch.setattr(matrices, "_BYTES_WORTH_A_READ", 1)
    matrix = arrays.ArrayFiles([as_path(f"{address}/X.npy")]).matrix("")
    np.testing.assert_array_equal(matrix[np.array([59, 54, 3])], X[[59, 54, 3]])


def test_a_cell_names_no_object_outside_the_bucket_of_its_table(address, tmp_path):
    name = f"{address}/photos/a/0 é?x=1.png"
    assert file_cell(name, as_path(address)).read() == picture(0)
    for folder in (None, tmp_path, as_path("memory://another")):
        for value in (name, {"path": name, "start": 0, "size": 5}):
            assert isinstance(file_cell(value, folder), Unreadable)


def test_a_missing_key_and_a_faulty_file_are_named_by_their_address(address):
    with pytest.raises(InputError, match=f"no file {address}/rows.arow. Did you mean {address}/"):
        load(address, {"path": "rows.arow"})
    with pytest.raises(InputError, match=f"{address}/rows.arrow has no column 'z'"):
        load(address, {"path": "rows.arrow", "label": "z"})


def test_a_missing_bucket_and_wrong_or_missing_keys_are_refused(bucket, monkeypatch):
    with pytest.raises(InputError, match="there is no bucket nowhere"):
        load("s3://nowhere", {"path": "rows.csv"})
    with pytest.raises(InputError, match="takes no credentials") as refusal:
        load(bucket.replace("://", "://KEY:SEC/RET@"), {"path": "other.csv"})
    assert "SEC/RET" not in str(refusal.value)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(InputError, match="access is denied"):
        load(bucket, {"path": "rows.csv"})
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(InputError, match="Unable to locate credentials"):
        load(bucket, {"path": "rows.csv"})


def csv(first):
    return f"x,y\n{first},a\n2,b\n5,a\n3,b\n".encode()


def test_changes_between_runs_are_seen_and_else_nothing_is_fetched(
    store, bucket, through, tmp_path, monkeypatch
):
    monkeypatch.setattr(features, "SPILL_BYTES", 0)
    log, job = through(), Job(cache=tmp_path / "stages")

    def run():
        log.clear()
        blocks._fetch.cache_clear()
        data = load(bucket, {"path": "rows", "label": "y"}, job)
        fetched = [one.path for one in log if "Range" in one.headers]
        return data.key, len(fetched), len(list(job.cache.iterdir()))

    store.files.pipe_file(f"{bucket}/rows/0.csv", csv(1))
    first, *work = run()
    assert work == [1, 1]
    assert run() == (first, 0, 1)
    store.files.pipe_file(f"{bucket}/rows/0.csv", csv(7))  # of the same size
    second, *work = run()
    assert second != first and work == [1, 2]
    store.files.pipe_file(f"{bucket}/rows/1.csv", csv(9))
    third, *work = run()
    assert third not in (first, second) and work == [1, 3]
    store.files.rm_file(f"{bucket}/rows/1.csv")
    assert run() == (second, 0, 3)


@pytest.mark.parametrize("new", [b"b" * 3000, b"b", None], ids=["same size", "shorter", "removed"])
def test_an_object_that_changes_while_it_is_read_is_an_error(store, bucket, new):
    store.files.pipe_file(name := f"{bucket}/rows", b"a" * 3000)
    file = as_path(name).open(buffering=0)
    assert file.read(1000) == b"a" * 1000
    store.files.pipe_file(name, new) if new else store.files.rm_file(name)
    with pytest.raises(MDRLError, match=f"{name} changed while the job ran"):
        file.read()
    with pytest.raises(MDRLError, match="changed while"):  # also if it is opened anew
        as_path(name).read_bytes()


@pytest.mark.parametrize("fault", [500, 503, "cut"])
def test_a_failed_read_is_tried_again_and_then_is_an_error(store, bucket, through, fault):
    FRAME.to_parquet(file := io.BytesIO())
    for name in ("a", "b"):
        store.files.pipe_file(f"{bucket}/{name}.parquet", file.getvalue())
    tries = Counter()

    def spoil(asked):
        if span := asked.headers.get("Range"):
            tries[asked.path, span] += 1
            is_lost = "b.parquet" in asked.path and not span.startswith("bytes=0-")
            return fault if is_lost or tries[asked.path, span] < 3 else None

    through(spoil)
    data = load(bucket, {"path": "a.parquet", "label": "y"})
    np.testing.assert_array_equal(data.labels.values, Y)
    with pytest.raises(MDRLError, match=f"Cannot read {bucket}/b.parquet, in 3 tries"):
        load(bucket, {"path": "b.parquet", "label": "y"})


def test_readers_that_share_a_cache_fetch_each_block_once(store, bucket, through):
    store.files.pipe_file(name := f"{bucket}/rows", content := X.tobytes() * 4)
    log = through()
    with ThreadPoolExecutor(4) as readers:
        assert set(readers.map(lambda _: as_path(name).read_bytes(), range(4))) == {content}
    assert sum("Range" in asked.headers for asked in log) == 4


def test_a_failed_listing_never_passes_for_fewer_shards(store, bucket, through):
    store.files.pipe_file(f"{bucket}/rows/0.csv", csv(1))
    through(lambda asked: 500 if "list-type" in asked.path else None)
    with pytest.raises(MDRLError, match="in 3 tries"):
        load(bucket, {"path": "rows/*.csv", "label": "y"})


def test_the_cache_is_private_and_bounded_and_may_be_unusable(user_cache, monkeypatch):
    content = np.random.default_rng(0).bytes(100_000)
    fsspec.filesystem("memory").pipe_file("memory://bounded/../../x", content)
    monkeypatch.setenv(blocks.LIMIT_VARIABLE, "0.00002")
    monkeypatch.setattr(blocks._Blocks, "_until_trim", 0)
    path = as_path("memory://bounded/../../x")
    assert path.read_bytes() == content == path.read_bytes()
    files = [file for file in user_cache.rglob("*") if file.is_file()]
    assert 10_000 < sum(file.stat().st_size for file in files) <= 20_000
    assert {file.parent.stat().st_mode & 0o777 for file in files} == {0o700}
    monkeypatch.setenv("MDRL_SCALE_CACHE", str(files[0]))
    assert path.read_bytes() == content


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


def test_a_web_server_with_no_tags_and_no_ranges(tmp_path):
    file = tmp_path / "rows.csv"
    with serving(partial(Quiet, directory=tmp_path)) as port:
        root, keys = f"http://{HOST}:{port}", []
        for first in (1, 7):
            file.write_bytes(csv(first) + b"4,a\n" * 900)
            os.utime(file, (0, 0))
            keys.append(load(root, {"path": "rows.csv", "label": "y"}).key)
            assert keys[-1] == load(tmp_path, {"path": "rows.csv", "label": "y"}).key
        assert keys[0] != keys[1]
        with pytest.raises(InputError, match="no file"):
            load(root, {"path": "other.csv"})
        with pytest.raises(InputError, match="is a web page"):
            load(root, {"path": ""})
    with pytest.raises(MDRLError, match="in 3 tries"):
        load(root, {"path": "rows.csv"})


def test_a_signed_address_is_read_and_is_named_without_its_signature(store, bucket):
    store.files.pipe_file(f"{bucket}/rows.csv", csv(1) + b"4,a\n" * 900)
    signed = store.files.url(f"{bucket}/rows.csv")
    settings = DataSettings(path=signed, label="y")
    assert settings.path == signed.partition("?")[0]
    assert len(load_dataset(settings, Job()).labels.values) == 904
    look_again()
    with pytest.raises(InputError, match="access is denied") as refusal:
        load_dataset(replace(settings, path=signed.replace("Signature=", "Signature=0")), Job())
    assert "Signature" not in str(refusal.value)
