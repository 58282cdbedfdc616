"""Minimum cut (Blum and Chawla, 2001). It runs in one process, on the CPU."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from mdrl_scale.backend import LowRank
from mdrl_scale.backend.kernels import Csr
from mdrl_scale.errors import InputError
from mdrl_scale.propagate.problem import Problem, Solution
from mdrl_scale.propagate.solvers.harmonic import extend

_LARGEST_DEGREE = 2**29  # scipy's flows are int32
_TIE_BREAK = 1e-3


def mincut(problem: Problem) -> Solution:
    """Score 1 on each class's side of the lightest cut between its labels and all the others.

    With three classes or more a row can be on no class's side, so a thousandth of the harmonic
    scores is added to settle it.
    """
    operator, y = problem.operator, problem.labels.values
    if operator.ranks.size > 1:
        raise InputError("propagate=mincut runs in one process. Use one, or another solver.")
    if isinstance(operator.weights, LowRank):
        raise InputError("propagate=mincut needs edges, and a landmark graph has none. Use knn.")
    capacities = sparse.csr_array(operator.weights, dtype=np.float64)
    capacities = (capacities * (_LARGEST_DEGREE / operator.positive_degrees.max())).ceil()
    scores, run = extend(problem, problem.spread_out(problem.label_rows()))
    scores *= _TIE_BREAK if problem.classes > 2 else 0
    for place, code in enumerate(problem.columns):
        problem.job.stop_if_asked()
        if problem.classes == 2 and code == 0:  # the same cut, even where several are as light
            side = problem.reached & ~_side(capacities, y == 1, y == 0)
        else:
            side = _side(capacities, y == code, problem.labelled & (y != code))
        scores[:, place] += side
    return Solution(scores, run)


def _side(capacities: Csr, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Return a mask of the rows on `inside`'s side of the minimum cut from `outside`."""
    rows = len(inside)
    source, sink = rows, rows + 1
    edges, starts, ends = capacities.tocoo(), np.flatnonzero(inside), np.flatnonzero(outside)
    tails = np.concatenate([edges.row, np.full(len(starts), source), ends]).astype(np.int32)
    heads = np.concatenate([edges.col, starts, np.full(len(ends), sink)]).astype(np.int32)
    uncuttable = np.full(len(starts) + len(ends), 2 * _LARGEST_DEGREE)
    data = np.concatenate([edges.data, uncuttable]).astype(np.int32)
    network = sparse.csr_array((data, (tails, heads)), (rows + 2, rows + 2))
    spare = (network - maximum_flow(network, source, sink).flow) > 0
    side = np.zeros(rows + 2, bool)
    side[breadth_first_order(spare, source, return_predecessors=False)] = True
    return side[:rows]
