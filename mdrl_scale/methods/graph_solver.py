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
    needs_graph = True
    reads: ClassVar[Reads] = "nothing"
    runs_on_gpu = True

    def solve(self, problem: Problem) -> Solution:
        """By default, the solver of the same name."""
        return SOLVERS[self.name](problem)

    def prior(self, inputs: MethodInput, job: Job) -> np.ndarray | None:
        """What the solver believes of the graph's rows before it starts."""
        return None

    def fit_score(self, inputs: MethodInput, job: Job) -> MethodOutput:
        graph, operator, ranks = inputs.graph, inputs.operator, job.ranks
        assert graph is not None and operator is not None
        labels, prior = inputs.labels.take(graph.rows), self.prior(inputs, job)
        width, most = (
            labels.target.encoding.score_width,
            max(16, _SOLVED_VALUES // graph.size // 16 * 16),
        )
        step = width if width <= DENSE_UP_TO else most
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
                _note(result, facts)
                reached[:] = result.reached
                yield np.asarray(result.scores, np.float32)

        to_owners = partial(ranks.send_to_owners, row_ids=graph.rows, rows=graph.size)
        scores = Scores.from_columns(
            columns(), width, whole=not labels.target.encoding.one_hot
        ).moved(to_owners)
        reached = to_owners(reached)
        if prior is None and ranks.any(not reached.all()):
            _fall_back(scores, reached, inputs, job)
        return MethodOutput(scores, reached, facts={"graph": graph.diagnostics, "solver": facts})


def _note(result: Result, facts: Bundle) -> None:
    """Keep the facts of the slowest block of columns."""
    facts["converged"] &= bool(result.converged)
    if result.iterations >= facts["iterations"]:
        residuals = [float(residual) for residual in result.residuals]
        facts.update(result.details, iterations=int(result.iterations), residuals=residuals)
        facts["residual"] = residuals[-1] if residuals else 0.0


def _fall_back(scores: Scores, reached: np.ndarray, inputs: MethodInput, job: Job) -> None:
    """A row that no label reaches gets a faint copy of the nearest labelled row's label.

    Where the scores are no classes', it gets the mean of the others instead.
    """
    if not inputs.labels.target.encoding.one_hot:
        total = job.ranks.sum(scores.values[reached].sum(axis=0, dtype=np.float64))
        scores.values[~reached] = total / job.ranks.sum(reached.sum())
        return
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
