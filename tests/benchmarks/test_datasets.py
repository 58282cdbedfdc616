"""The loaders, on stand-in files. Nothing here reaches the network."""

import gzip
import io
import tarfile
import urllib.error
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp

from benchmarks import datasets
from benchmarks.datasets import load, load_cora
from mdrl_scale.errors import InputError


@pytest.fixture(autouse=True)
def source(monkeypatch, tmp_path):
    """Stands in for both servers, and is unreachable until a test says otherwise."""
    server = mock.Mock(side_effect=urllib.error.URLError("no route"))
    monkeypatch.setattr("urllib.request.urlopen", server)
    monkeypatch.setattr("sklearn.datasets.fetch_openml", server)
    monkeypatch.setattr(datasets, "DEBIAN_FASHION_MNIST", tmp_path / "not-installed")
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "downloads"))
    monkeypatch.delenv("MDRL_DATA", raising=False)
    return server


def test_table_from_the_folder_in_the_environment(tmp_path, monkeypatch, source):
    (tmp_path / "vehicle.csv").write_text("a,b,class\n1,2.5,van\n3,-4,bus\n")
    monkeypatch.setenv("MDRL_DATA", str(tmp_path))
    features, truth = load("vehicle")
    assert (features.tolist(), truth.tolist()) == ([[1, 2.5], [3, -4]], [1, 0])
    with pytest.raises(InputError, match=r"cancer\.csv is missing"):
        load("cancer")
    source.assert_not_called()


def test_idx_images_come_training_set_first(tmp_path):
    (tmp_path / "fashion-mnist").mkdir()
    images, labels = np.arange(12, dtype=np.uint8).reshape(3, 2, 2), np.uint8([2, 0, 1])
    for part, rows in (("train", slice(2)), ("t10k", slice(2, 3))):
        for kind, values in (("images", images[rows]), ("labels", labels[rows])):
            header = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
            path = tmp_path / "fashion-mnist" / f"{part}-{kind}-idx{values.ndim}-ubyte.gz"
            path.write_bytes(gzip.compress(header + values.tobytes()))
    features, truth = load("fashion_mnist", tmp_path)
    assert (features.tolist(), truth.tolist()) == (images.reshape(3, 4).tolist(), [2, 0, 1])


def test_openml_table_loses_incomplete_rows_and_constant_columns(source):
    table = np.array([[1, 0, 2], [np.nan, 0, 3], [4, 0, 5]])
    source.side_effect = [(table, np.array(["g", "g", "b"], object))]
    features, truth = load("ionosphere")
    assert (features.tolist(), truth.tolist()) == ([[1, 2], [4, 5]], [1, 0])


def test_openml_mnist_keeps_500_of_each_digit(source):
    source.side_effect = [(np.arange(1200.0)[:, None], np.array(["1", "0"] * 600, object))]
    features, truth = load("mnist_5k")
    assert np.bincount(truth).tolist() == [500, 500]
    np.testing.assert_array_equal(features[:, 0] % 2, 1 - truth)


def test_local_cora(tmp_path):
    sp.save_npz(tmp_path / "features.npz", sp.eye(3, format="csr"))
    (tmp_path / "nodes.csv").write_text("id,truth,split\n0,1,train\n1,0,test\n2,1,other\n")
    (tmp_path / "edges.csv").write_text("source,target\n0,2\n")
    _, edges, truth, split = load_cora(tmp_path)
    assert edges.toarray().tolist() == [[0, 0, 1], [0, 0, 0], [1, 0, 0]]
    assert (truth.tolist(), split.tolist()) == ([1, 0, 1], ["train", "test", "other"])


def test_cora_is_downloaded_once_and_joined_by_paper_id(source):
    papers = "".join(f"{900 - n}\t{n % 2}\t1\t{'AB'[n % 2]}\n" for n in range(50))
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in (("content", papers), ("cites", "900\t898\n898\t900\n899\t899\n")):
            member = tarfile.TarInfo(f"cora/cora.{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    source.side_effect = [io.BytesIO(archive.getvalue())]
    load_cora()
    features, edges, truth, split = load_cora()
    assert features[:2].toarray().tolist() == [[0, 1], [1, 1]]
    assert dict(edges.todok()) == {(0, 2): 1, (2, 0): 1}
    assert np.bincount(truth[split == "train"]).tolist() == [20, 20]


@pytest.mark.parametrize("loader", [load_cora, lambda: load("cancer")])
def test_a_failed_download_names_the_way_out(loader):
    with pytest.raises(InputError, match=r"no route.*MDRL_DATA"):
        loader()
