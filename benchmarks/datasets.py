"""The public data sets of the benchmarks, from a local folder or their source."""

import csv
import gzip
import os
import shutil
import tarfile
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.errors import InputError
from mdrl_scale.store.atomic import atomic_file

NAMES = ("cancer", "ionosphere", "vehicle", "digits", "mnist_5k", "fashion_mnist")

OPENML_IDS = {
    "cancer": 15,
    "ionosphere": 59,
    "vehicle": 54,
    "mnist_5k": 554,
    "fashion_mnist": 40996,
}
CORA_URL = "https://linqs-data.soe.ucsc.edu/public/lbc/cora.tgz"
DEBIAN_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")

Folder = str | Path | None
Labelled = tuple[np.ndarray, np.ndarray]
Cora = tuple[sp.csr_matrix, sp.csr_matrix, np.ndarray, np.ndarray]


def load(name: str, folder: Folder = None) -> Labelled:
    """Return unscaled float32 features, and class numbers in the sorted order of the class names.

    The files come from `folder`, or else from the folder in MDRL_DATA. Only when neither is named
    is anything downloaded.
    """
    if name not in NAMES:
        raise InputError(f"There is no data set {name!r}. Known: {', '.join(NAMES)}.")
    local = _local_folder(folder)
    if name == "digits":
        from sklearn.datasets import load_digits

        features, truth = load_digits(return_X_y=True)
    elif name == "fashion_mnist" and (local or DEBIAN_FASHION_MNIST.is_dir()):
        own = local / "fashion-mnist" if local else DEBIAN_FASHION_MNIST
        features, truth = _read_idx_folder(
            DEBIAN_FASHION_MNIST if not own.is_dir() and DEBIAN_FASHION_MNIST.is_dir() else own
        )
    elif local is None:
        features, truth = _from_openml(name)
    elif name == "mnist_5k":
        with np.load(_existing(local / "mnist_5k.npz")) as arrays:
            features, truth = arrays["features"], arrays["truth"]
    else:
        cells = _read_csv(local / f"{name}.csv")
        features, truth = cells[:, :-1], cells[:, -1]
    return features.astype(np.float32), np.unique(truth, return_inverse=True)[1]


def load_cora(folder: Folder = None) -> Cora:
    """Return sparse word features, the symmetric 0/1 citation graph, classes and splits.

    A row's split is "train", "validation", "test" or "other". A local folder holds its own.
    The download has none, so one of the standard sizes is drawn.
    """
    local = _local_folder(folder)
    if local is None:
        return _read_linqs(_download(CORA_URL))
    local = local / "cora" if (local / "cora").is_dir() else local
    nodes = _read_csv(local / "nodes.csv")
    features = sp.csr_matrix(sp.load_npz(_existing(local / "features.npz")), dtype=np.float32)
    edges = _undirected(nodes[:, 0], _read_csv(local / "edges.csv"))
    return features, edges, nodes[:, 1].astype(np.int64), nodes[:, 2]


def _local_folder(folder: Folder) -> Path | None:
    named = folder or os.environ.get("MDRL_DATA")
    return Path(named).expanduser() if named else None


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise InputError(
            f"{path} is missing. Lay the folder out as in docs/reference/datasets.md, or name "
            "no folder (and unset MDRL_DATA) to download the data."
        )
    return path


def _read_csv(path: Path) -> np.ndarray:
    with _existing(path).open(newline="", encoding="utf-8") as file:
        return np.array([row for row in csv.reader(file) if row][1:])


def _read_idx_folder(folder: Path) -> Labelled:
    def read(name: str) -> np.ndarray:
        content = gzip.decompress(_existing(folder / f"{name}-ubyte.gz").read_bytes())
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape[0], -1)

    parts = ("train", "t10k")
    images = np.vstack([read(f"{part}-images-idx3") for part in parts])
    return images, np.vstack([read(f"{part}-labels-idx1") for part in parts]).ravel()


def _from_openml(name: str) -> Labelled:
    from sklearn import datasets

    try:
        features, truth = datasets.fetch_openml(
            data_id=OPENML_IDS[name], return_X_y=True, as_frame=False, parser="liac-arff"
        )
    except OSError as error:
        raise _unreachable(f"{name} from OpenML", error) from None
    if name == "mnist_5k":
        first = [np.flatnonzero(truth == digit)[:500] for digit in np.unique(truth)]
        return features[np.concatenate(first)], truth[np.concatenate(first)]
    if name == "fashion_mnist":
        return features, truth
    complete = ~np.isnan(features).any(axis=1)
    return features[complete][:, np.ptp(features[complete], axis=0) > 0], truth[complete]


def _download(url: str) -> Path:
    from sklearn.datasets import get_data_home

    path = Path(get_data_home()) / url.rsplit("/", 1)[1]
    if not path.exists():
        try:
            with (
                atomic_file(path) as partial,
                urllib.request.urlopen(url, timeout=60) as response,
                partial.open("wb") as file,
            ):
                shutil.copyfileobj(response, file)
        except OSError as error:
            raise _unreachable(url, error) from None
    return path


def _unreachable(what: str, error: OSError) -> InputError:
    return InputError(
        f"Could not download {what} ({error}). Put the data in a folder as in "
        "docs/reference/datasets.md, and name it with --data or MDRL_DATA."
    )


def _read_linqs(archive: Path) -> Cora:
    with tarfile.open(archive) as tar:

        def table(name: str) -> np.ndarray:
            member: Any = tar.extractfile(f"cora/cora.{name}")
            return np.array([line.split() for line in member.read().decode().splitlines() if line])

        content, cites = table("content"), table("cites")
    truth = np.unique(content[:, -1], return_inverse=True)[1]
    features = sp.csr_matrix(content[:, 1:-1] == "1", dtype=np.float32)

    order = np.random.default_rng(0).permutation(len(truth))
    split = np.full(len(truth), "other", dtype="U10")
    for code in np.unique(truth):
        split[order[truth[order] == code][:20]] = "train"
    rest = order[split[order] == "other"]
    split[rest[:500]], split[rest[500:1500]] = "validation", "test"
    return features, _undirected(content[:, 0], cites), truth, split


def _undirected(ids: np.ndarray, pairs: np.ndarray) -> sp.csr_matrix:
    row_of = {name: row for row, name in enumerate(ids)}
    ends = np.array([(row_of[one], row_of[other]) for one, other in pairs if one != other])
    links = sp.csr_matrix((np.ones(len(ends)), ends.T), shape=(len(ids), len(ids)))
    return (links + links.T > 0).astype(np.float32)
