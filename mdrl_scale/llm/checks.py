"""Refuse at once an LLM that could not be asked after the long work of embedding."""

import importlib.util
from contextlib import closing

from mdrl_scale.backend.faults import on_first_rank
from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.errors import InputError
from mdrl_scale.llm.question import SOURCE, Question
from mdrl_scale.llm.rows import ShownRows
from mdrl_scale.llm.server import Server
from mdrl_scale.llm.store import AnswerStore
from mdrl_scale.runtime.job import Job

_MOST_CLASSES = 1000  # every prompt lists them all


def check_llm(data: Dataset, config: Config, job: Job) -> None:
    """A collective: refuse rows, classes or a server with which no LLM can be asked."""
    if config.llm.url is None:
        if config.llm.model:
            job.warn("No LLM is asked, although llm.model is set.", "Name its server in llm.url.")
        return
    if not importlib.util.find_spec("openai"):
        raise InputError(
            "llm.url needs the `llm` extra. Run `make install` in a checkout, or "
            'pip install "mdrl-scale[llm]".'
        )
    question = Question.of(data, config.llm)
    _check_classes(question, job)
    if not data.content and not ShownRows.of(data).columns:
        raise InputError(
            "An LLM can be shown texts, images, and the named columns of a table that data.path "
            "gives, and these rows have none. Add a column of text, or leave out llm.url."
        )
    if data.votes is not None and SOURCE in data.votes.sources:
        raise InputError(
            f"A column of weak labels is called {SOURCE!r}, as the LLM's own votes are. Rename it."
        )
    if on_first_rank(lambda: _starts_anew(question, config, job), job.ranks):
        job.warn(
            "The LLM's stored answers are not used, because the classes, their descriptions, "
            "llm.model, llm.instructions or llm.max_tokens have changed. Up to "
            f"{config.llm.budget:,} rows are asked about anew.",
            "The old answers stay, and count again if you undo the change.",
        )


def _check_classes(question: Question, job: Job) -> None:
    if not question.classes:
        raise InputError(
            "An LLM chooses among classes or tags, and a regression has none. Leave out llm.url."
        )
    if len(question.classes) > _MOST_CLASSES:
        raise InputError(
            f"An LLM is shown every class in every call, which suits at most {_MOST_CLASSES:,}, "
            f"and there are {len(question.classes):,}. Merge classes, or leave out llm.url."
        )
    words = "".join([*question.classes, *question.descriptions])
    if not question.settings.instructions and not any(map(str.isalpha, words)):
        job.warn(
            "The classes are numbers, which tell an LLM nothing.",
            "Describe them in data.classes or in llm.instructions.",
        )


def _starts_anew(question: Question, config: Config, job: Job) -> bool:
    """Return whether only answers to other questions are stored. With none to this, try the server.

    A job that has answers may need no more, and then runs with the server down.
    """
    store = AnswerStore(question, config, job)
    if store.answers or not config.llm.budget:
        return False
    with closing(Server(question)) as server:
        server.check()
    return store.has_others
