"""Learn how often each column should be shown to a tree, so that a forest does without the noise.

Trees are grown on random sets of columns, and each is judged on rows that it did not see, by how
far it moves the forest towards their labels. Regressing that on the sets tells what each column
adds to the others, which is nothing for noise and little for a blurred copy. The odds of drawing a
column follow, step by step.
"""

import numpy as np
from scipy.special import expit

from mdrl_scale.backend.jit import kernel
from mdrl_scale.data.rows import Rows
from mdrl_scale.embed.classes import RowsByClass
from mdrl_scale.embed.linear import Linear
from mdrl_scale.embed.weighted import weighing
from mdrl_scale.methods.extra_trees.grow import grow_into
from mdrl_scale.store import Bundle

MOST_ROWS = 2000  # on which the columns are judged
_LEAST_WEIGHT = 0.1  # of the highest
_STEPS, _PARTS, _TREES_A_PART = 10, 4, 12
_FIRST_LOG_ODDS, _MOST_LOG_ODDS = 0.5, 4.0
_RATE, _PENALTY = 1.5, 3.0
# A tree is judged as if it were this share of the forest. Alone, it would do best with few columns.
_SAY = 0.3


def fit_selected(scaled: Rows, y: np.ndarray, seed: int) -> Linear:
    """Weigh each column by its chance, and drop those that hardly any tree would see."""
    random = np.random.default_rng(seed)
    rows = RowsByClass(y).at_most(MOST_ROWS, random)
    groups = column_groups(points := scaled[rows])
    weights = learn_chances(points, y[rows], groups, random)[groups]
    return weighing(points, weights, np.flatnonzero(weights >= _LEAST_WEIGHT * weights.max()))


def column_groups(points: np.ndarray) -> np.ndarray:
    """Number the columns, with one number for each run that is the one-hot code of a category."""
    high = points > points.min(axis=0)
    two_valued = (~high | (points == points.max(axis=0))).all(axis=0)
    starts, taken = np.ones(points.shape[1], bool), high[:, 0]
    for column in range(1, len(starts)):
        own = high[:, column]
        starts[column] = not two_valued[column - 1 : column + 1].all() or (own & taken).any()
        taken = own if starts[column] else own | taken
    return np.cumsum(starts) - 1


def learn_chances(
    points: np.ndarray, y: np.ndarray, groups: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Return the chance with which a tree should be shown each group of columns."""
    log_odds, hidden = np.full(groups.max() + 1, _FIRST_LOG_ODDS), len(y) // _PARTS
    if not hidden or len(log_odds) == 1:
        return expit(log_odds)
    by_column, wanted = np.array(points.T, np.float32, order="C"), np.eye(y.max() + 1)[y]
    for _ in range(_STEPS):
        sets = draw_sets(expit(log_odds), _PARTS * _TREES_A_PART, random)
        order, gains = random.permutation(len(y)), []
        for part, own in enumerate(np.split(sets, _PARTS)):
            judges, shown = np.split(np.roll(order, part * hidden), [hidden])
            votes = np.zeros((len(own), hidden, wanted.shape[1]), np.float32)
            seeds = random.integers(1, 2**31, (len(own), 1))
            masks, labels = np.ascontiguousarray(own[:, groups]), y[shown].astype(np.uint32)
            _vote(by_column, masks, shown, labels, judges, seeds, votes)
            forest = votes.mean(axis=0)
            losses = np.square(wanted[judges] - forest - _SAY * (votes - forest)).sum(axis=(1, 2))
            gains.append(losses.mean() - losses)
        centred, gain = sets - sets.mean(axis=0), np.concatenate(gains)
        gram = centred @ centred.T + _PENALTY * np.eye(len(sets))
        effects = centred.T @ np.linalg.solve(gram, gain / (gain.std() + 1e-6))
        log_odds = (log_odds + _RATE * effects).clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)
    return expit(log_odds)


def draw_sets(chances: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Return a mask of groups for each of `count` trees. None is empty."""
    draws = random.random((count, len(chances))) / chances
    return (draws < 1) | (draws == draws.min(axis=1, keepdims=True))


def joined_forests(forests: list[Bundle], columns: list[np.ndarray]) -> Bundle:
    """Return one `Forest`'s arrays, from those of forests that each saw only some `columns`."""
    start = 0
    for forest, own in zip(forests, columns, strict=True):
        forest["roots"] += start
        forest["children"][forest["children"] >= 0] += start
        forest["columns"][:] = own[forest["columns"]]
        start += len(forest["columns"])
    return {name: np.concatenate([one[name] for one in forests]) for name in forests[0]}


@kernel
def _vote(
    by_column: np.ndarray,
    masks: np.ndarray,
    shown: np.ndarray,
    y: np.ndarray,
    judges: np.ndarray,
    seeds: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Grow a tree on the `shown` rows for each mask, and put its shares for `judges` in `votes`."""
    most, root = 2 * len(shown), np.zeros(1, np.int32)
    children, columns = np.empty((most, 2), np.int32), np.zeros(most, np.int32)
    thresholds, shares = np.zeros(most), np.empty((most, votes.shape[2]), np.float32)
    cells = np.ascontiguousarray(by_column[:, shown])
    for tree in range(len(masks)):
        own, seed = np.flatnonzero(masks[tree]), seeds[tree : tree + 1]
        children[:], shares[:] = -1, 0
        grow_into(cells[own], y, len(y), 2, seed, root, children, columns, thresholds, shares)
        for place, row in enumerate(judges):
            node = 0
            while children[node, 0] >= 0:
                node = children[node, int(by_column[own[columns[node]], row] > thresholds[node])]
            votes[tree, place] = shares[node]
