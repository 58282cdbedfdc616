"""Draw rows by class: for batches, for held-out labels, and for triplets."""

import numpy as np


class RowsByClass:
    """The labelled rows, sorted by class. Classes with no row are left out."""

    def __init__(self, y: np.ndarray) -> None:
        rows = np.flatnonzero(y >= 0)
        codes = y[rows]
        self.counts = np.bincount(codes)
        self.starts = np.cumsum(self.counts) - self.counts
        self.present = np.flatnonzero(self.counts)
        # numpy sorts 16-bit keys in linear time.
        keys = codes.astype(np.min_scalar_type(len(self.counts)))
        self.rows = rows[np.argsort(keys, kind="stable")]

    def draw(self, codes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Return a random row of each class in `codes`."""
        return self.rows[self.starts[codes] + random.integers(self.counts[codes])]

    def draw_outside(self, codes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Return, for each class in `codes`, a random row of any other class."""
        places = random.integers(len(self.rows) - self.counts[codes])
        return self.rows[places + self.counts[codes] * (places >= self.starts[codes])]

    def sample(self, sizes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Return `sizes[c]` different rows of each class c, in ascending order."""
        places = [
            self.starts[code] + random.choice(self.counts[code], sizes[code], replace=False)
            for code in self.present
        ]
        return np.sort(self.rows[np.concatenate(places)])

    def at_most(self, total: int, random: np.random.Generator) -> np.ndarray:
        """Return about `total` rows or fewer, by thinning large classes to two rows or more."""
        cap = total
        while cap > 2 and np.minimum(self.counts, cap).sum() > total:
            cap = max(2, cap * 9 // 10)
        return self.sample(np.minimum(self.counts, cap), random)


def hold_out(y: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Return a mask of `share` of each class's labels, rounded down so that no class is emptied."""
    classes = RowsByClass(y)
    mask = np.zeros(len(y), bool)
    mask[classes.sample((classes.counts * share).astype(int), np.random.default_rng(seed))] = True
    return mask
