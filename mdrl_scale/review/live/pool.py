"""The rows that a run stores for its live review to choose from."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from mdrl_scale.config import Config
from mdrl_scale.data.rows import draw_among
from mdrl_scale.errors import InputError
from mdrl_scale.labels.votes import Votes
from mdrl_scale.model import Model
from mdrl_scale.pipeline import Labelling
from mdrl_scale.review.next_rows import candidate_rows, points_to_pick_by
from mdrl_scale.review.questions import Question, Said
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle, content_key, load_bundle, save_bundle
from mdrl_scale.targets import Scores

POOL = "pool"
_MOST_EXAMPLES = 5000
_MOST_SCORES, _FEWEST_ROWS = 2_000_000, 200  # every answer revises all the scores
_MOST_DIMENSIONS, _FITTED_ROWS = 128, 2000


@dataclass(frozen=True)
class Pool:
    """Some of a run's rows, and what the run knew of them. Each array has an entry a row."""

    rows: np.ndarray  # their numbers in the data, sorted
    points: np.ndarray
    scores: Scores
    values: np.ndarray  # the given labels
    votes: Votes | None
    fair: np.ndarray  # it has no label, and was drawn at random, so it stands for all such rows
    covered: np.ndarray
    acceptable: np.ndarray
    blind: np.ndarray  # an audit drew it, so its label never teaches
    questions: list[Question]  # the run's own
    audits_all: bool  # False if the audit among them was drawn from new rows alone
    unlabelled: int  # rows of the whole data
    estimate: float | None
    interval: list[float] | None
    accepted: float
    worth_it: bool | None

    @classmethod
    def read(cls, folder: Path, model: Model) -> "Pool":
        """Read the pool of a run folder. Refuse one that was not stored with this model."""
        way_out = "Run task=label on that folder again, and the review can be served."
        if not (folder / POOL).is_dir():
            raise InputError(f"{folder} has no pool of rows to review live. {way_out}")
        state = load_bundle(folder / POOL)
        if state.pop("model", None) != _key(model):
            raise InputError(f"{folder / POOL} is from another run than the model. {way_out}")
        state["scores"] = Scores(**state["scores"])
        state["questions"] = list(map(_question, state["questions"]))
        if votes := state["votes"]:
            cast, named = _mask(**votes["cast"]), _mask(**votes["named"])
            state["votes"] = Votes(votes["sources"], cast, named)
        return cls(**state)

    def save(self, folder: Path, model: Model) -> None:
        state = vars(self) | {"model": _key(model), "scores": self.scores.state()}
        state["questions"] = list(map(asdict, self.questions))
        if votes := self.votes:
            cast, named = (
                {"cells": np.array(one.nonzero()), "shape": one.shape}
                for one in (votes.cast, votes.named)
            )
            state["votes"] = {"sources": votes.sources, "cast": cast, "named": named}
        save_bundle(folder / POOL, state)


def write_pool(
    folder: Path,
    result: Labelling,
    questions: list[Question],
    metrics: Bundle,
    config: Config,
    job: Job,
) -> list[str]:
    """A collective: store the pool, and return the names of its files."""
    data, labels = result.data, result.labels
    most = max(_MOST_SCORES // labels.target.width, _FEWEST_ROWS)
    drawn, lost = (draw_among(rows, most, job.seed) for rows in candidate_rows(result, 0, job))
    drawn = drawn[~labels.take(drawn).complete]
    examples = draw_among(np.flatnonzero(labels.labelled), min(most, _MOST_EXAMPLES), job.seed)
    asked = np.array([one.row for one in questions], np.int64)
    rows = np.unique(np.concatenate([drawn, lost, examples, asked]))
    found = result.predictions.gather(rows, len(labels), job.ranks)
    points = points_to_pick_by(result, rows)
    if not job.ranks.first:
        return [POOL]
    audit = [one.row for one in questions if one.reason == "audit"]
    estimate = f"estimated_{labels.target.measures.name}"
    Pool(
        rows=rows,
        points=_compact(points, job.seed),
        scores=found.scores,
        values=labels.values[rows],
        votes=data.votes and data.votes.take(rows),
        fair=np.isin(rows, drawn),
        covered=found.covered,
        acceptable=found.acceptable,
        blind=np.isin(rows, [*audit, *result.screening.audited, *data.answers.skipped]),
        questions=questions,
        audits_all=data.answers.top_up is None,
        unlabelled=int((~labels.complete).sum()),
        estimate=metrics.get(estimate),
        interval=metrics.get(f"{estimate}_interval"),
        accepted=metrics["accept"]["share"],
        worth_it=metrics["more_labels_worth_it"],
    ).save(folder, result.model)
    return [POOL]


def _compact(points: np.ndarray, seed: int) -> np.ndarray:
    """Return the points' main components, scaled to fit in half precision."""
    points = points - points.mean(axis=0)
    if points.shape[1] > _MOST_DIMENSIONS:
        from sklearn.utils.extmath import randomized_svd

        fitted = draw_among(points, _FITTED_ROWS, seed)
        points = points @ randomized_svd(fitted, _MOST_DIMENSIONS, n_iter=1, random_state=0)[2].T
    return (points * (1000 / (np.abs(points).max(initial=0) or 1))).astype(np.float16)


def _key(model: Model) -> str:
    """Return a hash of what the model learnt from, and of how its run was judged."""
    labels, acceptance = model.examples.labels, model.acceptance
    learnt = model.blend.weights, labels.values, list(map(str, labels.target.classes))
    return content_key(learnt, acceptance and acceptance.state())


def _mask(cells: np.ndarray, shape: list[int]) -> sp.csr_array:
    return sp.csr_array((np.ones(cells.shape[1], bool), tuple(cells)), shape=tuple(shape))


def _question(state: Bundle) -> Question:
    parts: Bundle = {name: list(map(tuple, state[name])) for name in ("likeliest", "examples")}
    parts["said"] = [Said(**one) for one in state["said"]]
    return Question(**state | parts)
