"""The rows that a run stores for its live review to choose from."""

from pathlib import Path

from mdrl_scale.config import Config
from mdrl_scale.pipeline import Labelling
from mdrl_scale.review.questions import Question
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle


def write_pool(
    folder: Path,
    result: Labelling,
    questions: list[Question],
    metrics: Bundle,
    config: Config,
    job: Job,
) -> list[str]:
    """A collective: store the pool, and return the names of its files."""
    return []
