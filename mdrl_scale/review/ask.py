"""Which rows to ask the user about, after a run."""

from mdrl_scale.config import ReviewSettings
from mdrl_scale.model import Model
from mdrl_scale.pipeline import Labelling
from mdrl_scale.review.next_rows import next_rows
from mdrl_scale.review.questions import Question
from mdrl_scale.review.suspects import suspect_labels
from mdrl_scale.runtime.job import Job


def ask(result: Labelling, model: Model, settings: ReviewSettings, job: Job) -> list[Question]:
    """A collective."""
    fresh = zip(*next_rows(result, settings.rows, job), strict=True)
    suspects = zip(*suspect_labels(result, model, settings.suspects, job), strict=True)
    return [Question(int(row), "label_next", int(code)) for row, code in fresh] + [
        Question(int(row), "suspect_label", int(code)) for row, code in suspects
    ]
