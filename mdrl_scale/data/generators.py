"""Seeded artificial data. Each generator returns float32 features and each row's true class."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mdrl_scale.errors import InputError
from mdrl_scale.store.atomic import atomic_file

_WIDTH = 64
_SIGNAL, _NUISANCE = 12, 8  # directions that tell the class, and louder ones that do not
_SHEETS_A_CLASS, _SHEET_DIMENSIONS = 4, 6
_BLOCK_ROWS = 65_536

_RADII = np.array([0.8, 1.0])
_CLOUD_OFFSET, _CLOUD_SPREAD = 1.0, 0.2


def sheets(rows: int, classes: int = 10, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Curved sheets, four a class, in 64 features where raw distances mislead.

    A row of sheet s at position t ~ N(0, I₆) is `c_s + sin(t A_s + b_s)` in twelve directions.
    Eight more directions hold louder noise, and all are turned by one random rotation.
    """
    features, truth = np.empty((max(rows, 0), _WIDTH), np.float32), np.empty(max(rows, 0), np.int64)
    for span, block, block_truth in _sheet_blocks(rows, classes, seed):
        features[span], truth[span] = block, block_truth
    return features, truth


def write_sheets(
    folder: str | Path, rows: int, classes: int = 10, labels_per_class: int = 100, seed: int = 0
) -> None:
    """Write `sheets` block by block: features.npy, truth.npy and labels.npy (-1: unlabelled)."""
    folder = Path(folder)
    truth = np.empty(max(rows, 0), np.int64)
    with atomic_file(folder / "features.npy") as partial, partial.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, _WIDTH)}
        np.lib.format.write_array_header_1_0(file, header)
        for span, block, block_truth in _sheet_blocks(rows, classes, seed):
            block.astype("<f4", copy=False).tofile(file)
            truth[span] = block_truth
        labels = _draw_labels(truth, classes, labels_per_class, seed)
    for name, values in (("truth", truth), ("labels", labels)):
        with atomic_file(folder / f"{name}.npy") as partial:
            np.save(partial, values)


def circles(variant: int = 0, rows: int = 500, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The circle sets of Wauquier (2017), section 6.2. Its radii and Gaussians are not published.

    0. A point (a, b) on one of two concentric circles, which is its class.
    1. Two more features, from one of two Gaussians according to the sign of b.
    2. As 1, but where a < 0 the class is the sign of b.
    3. As 1, with two more features from one of two Gaussians according to the sign of a.
    """
    if variant not in range(4):
        raise InputError(f"There are four circle sets, 0 to 3; there is no variant {variant}.")
    rng = np.random.default_rng(seed)
    ring = rng.permutation(rows) % 2
    angle = rng.uniform(0, 2 * np.pi, rows)
    a, b = _RADII[ring] * np.cos(angle), _RADII[ring] * np.sin(angle)

    def clouds(side: np.ndarray) -> np.ndarray:
        centre = np.where(side >= 0, _CLOUD_OFFSET, -_CLOUD_OFFSET)[:, None]
        return rng.normal(centre, _CLOUD_SPREAD, (rows, 2))

    columns = [a, b]
    if variant >= 1:
        columns.append(clouds(b))
    if variant == 3:
        columns.append(clouds(a))
    truth = np.where(a >= 0, ring, b >= 0) if variant == 2 else ring
    return np.column_stack(columns).astype(np.float32), truth.astype(np.int64)


def gaussian_mixture(rows: int, features: int = 80, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Mai and Couillet's two equal classes N(∓e₁, I). No classifier can beat Φ(1) = 84.1%."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(rows) % 2
    points = rng.standard_normal((rows, features), dtype=np.float32)
    points[:, 0] += 2 * truth - 1
    return points, truth


def _sheet_blocks(
    rows: int, classes: int, seed: int
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    if rows < 1 or classes < 1:
        raise InputError(f"Sheets need at least one row and one class, not {rows} and {classes}.")
    # The shapes are drawn first, so that every size of one seed samples the same distribution.
    rng = np.random.default_rng(seed)
    count = classes * _SHEETS_A_CLASS
    centre = 0.75 * rng.standard_normal((count, _SIGNAL))
    bend = (0.45 * rng.standard_normal((count, _SHEET_DIMENSIONS, _SIGNAL))).astype(np.float32)
    phase = 2 * np.pi * rng.random((count, _SIGNAL))
    axes = np.linalg.qr(rng.standard_normal((_WIDTH, _WIDTH))).Q.astype(np.float32)

    for start in range(0, rows, _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, rows - start)
        sheet = rng.integers(count, size=size)
        position = rng.standard_normal((size, 1, _SHEET_DIMENSIONS), dtype=np.float32)
        hidden = 0.05 * rng.standard_normal((size, _WIDTH), dtype=np.float32)
        hidden[:, :_SIGNAL] += centre[sheet] + np.sin((position @ bend[sheet])[:, 0] + phase[sheet])
        hidden[:, _SIGNAL : _SIGNAL + _NUISANCE] += 2 * rng.standard_normal((size, _NUISANCE))
        yield slice(start, start + size), hidden @ axes, sheet // _SHEETS_A_CLASS


def _draw_labels(truth: np.ndarray, classes: int, per_class: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng([seed, 1])
    labels = np.full(len(truth), -1)
    for code in range(classes):
        members = np.flatnonzero(truth == code)
        if len(members) < per_class:
            raise InputError(
                f"Class {code} has {len(members)} rows, too few for {per_class} labels. "
                "Ask for more rows or fewer labels a class."
            )
        labels[rng.choice(members, per_class, replace=False)] = code
    return labels
