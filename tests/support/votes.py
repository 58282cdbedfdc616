"""Weak labels for the tests."""

import numpy as np
import scipy.sparse as sp

from mdrl_scale.labels.votes import Votes


def noisy(truth, kept, seed, coverage=1.0):
    """The truth on a share of the rows, a random class on the others, and -1 to abstain."""
    random, count = np.random.default_rng([seed, 1]), len(truth)
    said = np.where(random.random(count) < kept, truth, random.integers(0, truth.max() + 1, count))
    return np.where(random.random(count) < coverage, said, -1)


def votes_of(sources, width):
    """Each source is a class a row with -1 to abstain, or a table of tags."""
    parts = []
    for name, said in enumerate(sources):
        rows = np.arange(len(said)) if said.ndim == 2 else np.flatnonzero(said >= 0)
        named = said if said.ndim == 2 else np.eye(width)[said[rows]]
        parts.append(Votes.of(str(name), rows, sp.csr_array(named), len(said)))
    return Votes.joined(parts)
