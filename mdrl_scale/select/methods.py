"""The three kinds of method, each giving an `Answer`: solvers, boosting and plain classifiers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend import Operator
from mdrl_scale.data.rows import blocks, draw_rows
from mdrl_scale.graph import Graph, Searcher
from mdrl_scale.propagate import Result, solve
from mdrl_scale.propagate.classifiers import Classifier, fit_classifier, fit_density
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.candidate import Candidate
from mdrl_scale.select.scores import DENSE_UP_TO, Scores
from mdrl_scale.store import Bundle

Reader = Callable[[slice], np.ndarray]

_SOLVED_VALUES = 32_000_000  # rows × columns of one solve with many classes
_BLOCK_WIDTH = 512
_BACKGROUND_ROWS = 1000


@dataclass(frozen=True)
class Answer:
    scores: Scores  # of this rank's local rows
    reached: np.ndarray | None  # None where no graph is involved
    model: Bundle | None  # what scores new rows, for methods that can
    facts: Bundle

    def state(self) -> Bundle:
        return {**vars(self), "scores": self.scores.state()}

    @classmethod
    def from_state(cls, state: Bundle) -> "Answer":
        return cls(**{**state, "scores": Scores(**state["scores"])})


def classify(
    candidate: Candidate,
    known: np.ndarray,
    read: Reader,
    place: Callable[[np.ndarray], np.ndarray],
    y: np.ndarray,
    job: Job,
) -> Answer:
    """`known` are the labelled rows in the space. `read` and `place` put other rows in it."""
    name, labels = candidate.method.name, y[y >= 0]
    if name == "density":
        model = fit_density(known, labels, place(draw_rows(len(y), _BACKGROUND_ROWS, job.seed)))
    else:
        model = fit_classifier(name, known, labels, job.seed, candidate.strength)
    classes = int(y.max()) + 1
    spans = blocks(job.ranks.local_rows(len(y)), max(known.shape[1], classes, _BLOCK_WIDTH))
    scores = Scores.from_rows((model.scores(read(span)) for span in spans), classes)
    return Answer(scores, None, model.state(), {})


def boost(
    candidate: Candidate, graph: Graph, features: Any, y: np.ndarray, classes: int, job: Job
) -> Answer:
    from mdrl_scale.propagate.boosted import fit_boosted

    rows = graph.rows
    model = fit_boosted(
        features[rows], y[rows], graph.operator(job), classes, candidate.method, job
    )
    width = _BLOCK_WIDTH if sp.issparse(features) else features.shape[1]
    spans = blocks(slice(0, len(y)), max(width, classes))
    scores = Scores.from_rows((model.scores(features[span]) for span in spans), classes)
    solver = {"name": "boosted", "converged": True, "alpha": model.alpha}
    return Answer(scores, None, model.state(), {"graph": graph.diagnostics, "solver": solver})


def propagate(
    candidate: Candidate,
    graph: Graph,
    y: np.ndarray,
    classes: int,
    outside: Answer | None,
    training_set: Callable[[], tuple[np.ndarray, Reader]],
    job: Job,
    operator: Operator | None = None,
) -> Answer:
    """Solve on the graph, a block of classes at a time. `outside` is `prior`'s classifier."""
    ranks, operator, held = job.ranks, operator or graph.operator(job), y[graph.rows]
    prior = None
    if outside is not None and outside.model is not None:
        margins = outside.scores.moved(lambda array: ranks.take(array, graph.rows, len(y)))
        prior = Classifier(**outside.model).probabilities(margins[:])
    step = classes if classes <= DENSE_UP_TO else max(16, _SOLVED_VALUES // len(y) // 16 * 16)
    solver: Bundle = {"name": candidate.method.name, "converged": True, "iterations": 0}
    reached = np.empty(len(held), bool)

    def block(start: int) -> Bundle:
        span = slice(start, min(start + step, classes)) if step < classes else None
        result = solve(operator, held, classes, candidate.method, job, prior=prior, columns=span)
        return dict(vars(result))

    def columns() -> Iterator[np.ndarray]:
        # Of several blocks, each is kept until all are done, so that a stopped job repeats none.
        keeper = job if step < classes else replace(job, scratch=None)
        for start in range(0, classes, step):
            result = Result(**keeper.resumable(f"columns-{start}", partial(block, start)))
            _note(result, solver)
            reached[:] = result.reached
            yield np.asarray(result.scores, np.float32)

    scores = Scores.from_columns(columns(), classes)
    scores = scores.moved(lambda array: ranks.send_to_owners(array, graph.rows, len(y)))
    reached = ranks.send_to_owners(reached, graph.rows, len(y))
    if prior is None and ranks.any(not reached.all()):
        _fall_back(scores, reached, *training_set(), y, job)
    return Answer(scores, reached, None, {"graph": graph.diagnostics, "solver": solver})


def _note(result: Result, solver: Bundle) -> None:
    """Keep the facts of the slowest block of columns."""
    solver["converged"] &= bool(result.converged)
    if result.iterations >= solver["iterations"]:
        residuals = [float(residual) for residual in result.residuals]
        solver.update(result.details, iterations=int(result.iterations), residuals=residuals)
        solver["residual"] = residuals[-1] if residuals else 0.0


def _fall_back(
    scores: Scores, reached: np.ndarray, known: np.ndarray, read: Reader, y: np.ndarray, job: Job
) -> None:
    """A row that no label reaches leans, faintly, to the class of the nearest labelled row."""
    local = job.ranks.local_rows(len(y))
    spread = np.ptp(scores.values[reached & (y[local] < 0)][:10_000], axis=1)
    faint = 0.25 * float(np.median(spread)) if spread.any() else 0.25
    searcher, labels = Searcher(known, job.alone()), y[y >= 0]
    for span in blocks(local, _BLOCK_WIDTH):
        lost = np.flatnonzero(~reached[span.start - local.start : span.stop - local.start])
        if len(lost) == 0:
            continue
        nearest = labels[searcher.search(read(span)[lost], 1)[1][:, 0]]
        lean = np.zeros((len(lost), scores.classes), np.float32)
        lean[np.arange(len(lost)), nearest] = max(faint, 1e-12)
        scores.put(lost + span.start - local.start, lean)
