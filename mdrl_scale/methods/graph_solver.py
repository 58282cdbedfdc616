"""Run a solver of `propagate` on the candidate's graph, a block of columns at a time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from mdrl_scale.data.rows import blocks
from mdrl_scale.graph import Searcher
from mdrl_scale.methods.base import BLOCK_WIDTH, Method, MethodInput, MethodOutput, Reads
from mdrl_scale.propagate.dispatch import SOLVERS, solve_problem
from mdrl_scale.propagate.problem import Problem, Result, Solution
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.scores import DENSE_UP_TO, Scores

_SOLVED_VALUES = 32_000_000  # rows × columns of one solve with many classes


class GraphSolver(Method):
    """A method that spreads the labels over the candidate's graph. Define `solve`.

    It has the attributes of `Method`. With many classes, `solve` gets a block of them at a time.

    Examples
    --------
    >>> from mdrl_scale.propagate.problem import Run
    >>> class OneHop(GraphSolver):
    ...     name = "one_hop"
    ...
    ...     def solve(self, problem):
    ...         labels = problem.spread_out(problem.label_rows())
    ...         return Solution(problem.operator.multiply(labels), Run())
    >>> OneHop.needs_graph
    True
    """

    needs_graph = True
    reads: ClassVar[Reads] = "nothing"
    runs_on_gpu = True

    def solve(self, problem: Problem) -> Solution:
        """A collective: score the problem's columns, by default with the solver of this name."""
        return SOLVERS[self.name](problem)

    def prior(self, inputs: MethodInput, job: Job) -> np.ndarray | None:
        """Return the scores of the graph's rows that the solver starts from, if it has any."""
        return None

    def fit_score(self, inputs: MethodInput, job: Job) -> MethodOutput:
        graph, operator, ranks = inputs.graph, inputs.operator, job.ranks
        assert graph is not None and operator is not None
        labels, prior = inputs.labels.take(graph.rows), self.prior(inputs, job)
        encoding = labels.target.encoding
        width = step = encoding.score_width
        if width > DENSE_UP_TO:
            step = 16 * max(1, _SOLVED_VALUES // graph.size // 16)
        facts: Bundle = {"name": self.name, "converged": True, "iterations": 0}
        reached = np.empty(len(labels), bool)

        def block(start: int) -> Bundle:
            span = slice(start, start + step)
            columns, part = range(width)[span], None if prior is None else prior[:, span]
            problem = Problem(operator, labels, columns, inputs.candidate.method, job, part)
            return dict(vars(solve_problem(self.solve, problem)))

        def columns() -> Iterator[np.ndarray]:
            # Of several blocks, each is kept until all are done, so a stopped job repeats none.
            keeper = job if step < width else replace(job, scratch=None)
            for start in range(0, width, step):
                result = Result(**keeper.resumable(f"columns-{start}", partial(block, start)))
                _add_facts(result, facts)
                reached[:] = result.reached
                yield np.asarray(result.scores, np.float32)

        to_owners = partial(ranks.send_to_owners, row_ids=graph.rows, rows=graph.size)
        scores = Scores.from_columns(columns(), width, whole=not encoding.one_hot).moved(to_owners)
        reached = to_owners(reached)
        if prior is None and ranks.any(not reached.all()):
            fill = _fill_from_nearest if encoding.one_hot else _fill_with_mean
            fill(scores, reached, inputs, job)
        return MethodOutput(scores, reached, facts={"graph": graph.diagnostics, "solver": facts})


def _add_facts(result: Result, facts: Bundle) -> None:
    """Add a block of columns to `facts`, which describe the slowest block so far."""
    facts["converged"] &= bool(result.converged)
    if result.iterations >= facts["iterations"]:
        residuals = [float(residual) for residual in result.residuals]
        facts.update(result.details, iterations=int(result.iterations), residuals=residuals)
        facts["residual"] = residuals[-1] if residuals else 0.0


def _fill_with_mean(scores: Scores, reached: np.ndarray, inputs: MethodInput, job: Job) -> None:
    """Give each row that no label reaches the mean scores of the other rows."""
    total = job.ranks.sum(scores.values[reached].sum(axis=0, dtype=np.float64))
    scores.values[~reached] = total / job.ranks.sum(reached.sum())


def _fill_from_nearest(scores: Scores, reached: np.ndarray, inputs: MethodInput, job: Job) -> None:
    """Give each row that no label reaches a faint score for the nearest labelled row's class."""
    labels, points = inputs.labels, inputs.points
    local, labelled = job.ranks.local_rows(len(labels)), np.flatnonzero(labels.labelled)
    spread = np.ptp(scores.values[reached & ~labels.take(local).labelled][:10_000], axis=1)
    faint = np.float32(max(0.25 * float(np.median(spread)) if spread.any() else 0.25, 1e-12))
    searcher = Searcher(points.take(labelled), job.alone())
    for span in blocks(local, BLOCK_WIDTH):
        lost = np.flatnonzero(~reached[span.start - local.start : span.stop - local.start])
        if len(lost):
            nearest = labelled[searcher.search(points.read(span)[lost], 1)[1][:, 0]]
            guesses = faint * labels.take(nearest).right_hand_side()
            scores.put(lost + span.start - local.start, guesses)
