"""The public sets, as raw rows with their truth and any weak labels."""

import tarfile
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

FIRST_ROWS = {
    "banking77": None,
    "clinc150": 9000,
    "clinc150_in_scope": 9000,  # less those of the class "oos", which no name describes
    "ag_news": 3000,
    "eurosat": 1000,
    "noisy_ag_news": 3000,
    "trec_rules": 3000,
}
# A language model wrote these once, before any accuracy was known. Other sets have only names.
_EUROSAT = {
    "AnnualCrop": "a satellite photo of fields of annual crops.",
    "Forest": "a satellite photo of a forest.",
    "HerbaceousVegetation": "a satellite photo of land covered by grass and shrubs.",
    "Highway": "a satellite photo of a highway.",
    "Industrial": "a satellite photo of industrial buildings.",
    "Pasture": "a satellite photo of pasture land.",
    "PermanentCrop": "a satellite photo of orchards, vineyards or other permanent crops.",
    "Residential": "a satellite photo of a residential area.",
    "River": "a satellite photo of a river.",
    "SeaLake": "a satellite photo of a sea or a lake.",
}
_UNEVENNESS = 20  # the largest class over the smallest


@dataclass(frozen=True)
class Rows:
    kind: str  # "text" or "image"
    cells: np.ndarray  # texts, or the bytes of image files
    truth: np.ndarray
    weak: pd.DataFrame  # a column for each source, which is empty where it abstains
    classes: dict[str, str]  # each name's description, or ""

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: np.ndarray) -> "Rows":
        weak = self.weak.iloc[rows].reset_index(drop=True)
        return replace(self, cells=self.cells[rows], truth=self.truth[rows], weak=weak)

    def uneven(self, seed: int) -> "Rows":
        """Return the most rows whose class sizes fall geometrically, in an order of the seed's."""
        names = np.random.default_rng(seed).permutation(list(self.classes))
        members = [np.flatnonzero(self.truth == name) for name in names]
        shares = np.geomspace(1, 1 / _UNEVENNESS, len(names))
        largest = min(len(own) / share for own, share in zip(members, shares, strict=True))
        sizes = np.maximum(1, np.round(largest * shares).astype(int))
        kept = [own[:size] for own, size in zip(members, sizes, strict=True)]
        return self.take(np.sort(np.concatenate(kept)))

    def with_random_source(self, seed: int) -> "Rows":
        votes = np.random.default_rng([seed, 1]).choice(list(self.classes), len(self))
        return replace(self, weak=self.weak.assign(random=votes))


def load(folder: Path, name: str, count: int | None = None) -> Rows:
    """Read the first rows of NAME.parquet or NAME.tar, from anywhere in the folder."""
    count, stem = count or FIRST_ROWS[name], name.removesuffix("_in_scope")
    file = stem + (".tar" if name == "eurosat" else ".parquet")
    if (path := next(folder.rglob(file), None)) is None:
        raise SystemExit(f"There is no {file} in {folder}.")
    table = _images(path, count) if name == "eurosat" else pd.read_parquet(path)
    kind = "image" if "image" in table else "text"
    table = table[:count]
    if stem != name:
        table = table[table["truth"] != "oos"].reset_index(drop=True)
    cells, truth = (table.pop(column).to_numpy(object) for column in (kind, "truth"))
    told = _EUROSAT if name == "eurosat" else {}
    return Rows(kind, cells, truth, table, {one: told.get(one, "") for one in sorted(set(truth))})


def _images(path: Path, count: int | None) -> pd.DataFrame:
    with tarfile.open(path) as tar:
        members = islice((one for one in tar if one.isfile()), count)
        found = [(tar.extractfile(one).read(), Path(one.name).parent.name) for one in members]
    return pd.DataFrame(found, columns=["image", "truth"])
