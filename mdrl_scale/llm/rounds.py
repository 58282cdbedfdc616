"""Spend the budget in a few rounds, and turn the answers into the votes of one source."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend.faults import on_first_rank
from mdrl_scale.config import Config
from mdrl_scale.config.llm import FOLDER
from mdrl_scale.data import Dataset
from mdrl_scale.errors import MDRLError
from mdrl_scale.labels.votes import Votes
from mdrl_scale.llm.caller import Caller
from mdrl_scale.llm.question import SOURCE, Answer, Question
from mdrl_scale.llm.rows import ShownRows
from mdrl_scale.llm.store import FILE, AnswerStore, make_folder, shared_folder
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.text import listed

Pick = Callable[[Dataset, np.ndarray, int], np.ndarray]

_ROUNDS = 4
_ROWS_AT_ONCE = 1000  # the other ranks wait for these in one collective, which must not time out
_MANY_ABSTENTIONS = 0.2
_COUNTED = "calls", "retries", "prompt_tokens", "completion_tokens", "failures"


def ask_llm(data: Dataset, pick: Pick, config: Config, job: Job) -> tuple[Dataset, Bundle | None]:
    """A collective: return the data with the LLM's votes, and the facts of its calls.

    `pick` is a collective too. It gets the data with the votes so far, the rows that it must not
    pick, and a count. It returns at most so many rows, the best first, or none if none is left.
    """
    if config.llm.url is None:
        return data, None
    size = math.ceil(config.llm.budget / _ROUNDS)
    with job.clock.measure("llm"), _survey(data, config, job) as survey:
        # A round that was cut short ends first, so that a resumed job asks what a whole one would.
        survey.ask(survey.unfinished)
        while survey.left:
            job.stop_if_asked()
            rows = pick(survey.voted(), survey.closed_rows(), size)
            if not survey.ask(job.ranks.agreed(np.asarray(rows, np.int64))):
                break
        return survey.voted(), survey.conclude()


@contextmanager
def _survey(data: Dataset, config: Config, job: Job) -> Iterator["Survey"]:
    """A collective: hold any shared folder, so that jobs at once do not each spend the budget."""
    with ExitStack() as stack:
        if folder := shared_folder(config):
            on_first_rank(partial(make_folder, folder), job.ranks)
            stack.enter_context(job.turn(folder))
        survey = Survey(data, config, job)
        stack.callback(survey.close)
        yield survey


class Survey:
    """The LLM's answers about a data set. Every rank has them all, and only the first one calls."""

    def __init__(self, data: Dataset, config: Config, job: Job) -> None:
        """A collective: begin with the stored answers about these rows, up to the budget."""
        self._data, self._job, self._budget = data, job, config.llm.budget
        self._question, self._shown = Question.of(data, config.llm), ShownRows.of(data)
        self._hashes = self._shown.hashes(job)
        self._is_open = np.ones(len(data), bool)  # neither it nor a copy has been asked about
        self._is_open[data.blank_rows] = False
        self._answers, last_round = on_first_rank(partial(self._open, config), job.ranks)
        self._is_open[self._rows_of(list(self._answers))] = False
        self._reused = len(self._answers)
        self.left = self._budget - self._reused
        self.unfinished = self._rows_of(last_round)

    def _open(self, config: Config) -> tuple[dict[int, Answer], list[int]]:
        self._store = AnswerStore(self._question, config, self._job)
        self._caller = Caller(self._question, self._store, self._job)
        stored = self._store.answers
        here = set(self._hashes[self._rows_of(list(stored))].tolist())
        answers = dict(islice((one for one in stored.items() if one[0] in here), self._budget))
        self._store.spread(answers)
        return answers, self._store.last_round

    def close(self) -> None:
        if self._job.ranks.first:
            self._caller.close()

    def closed_rows(self) -> np.ndarray:
        return np.flatnonzero(~self._is_open)

    def ask(self, rows: np.ndarray) -> int:
        """A collective: ask about the first open rows, one of each's copies, and count them."""
        rows = rows[self._is_open[rows]]
        distinct = np.sort(np.unique(self._hashes[rows], return_index=True)[1])
        rows = np.sort(rows[distinct][: self.left])
        if not len(rows):
            return 0
        hashes, ranks = self._hashes[rows].tolist(), self._job.ranks
        self._is_open[self._rows_of(hashes)] = False
        self.left -= len(rows)
        on_first_rank(lambda: self._store.begin_round(hashes), ranks)
        with self._job.watcher.progress("Asking the LLM", len(rows)) as advance:
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                call = partial(self._call, rows[start : start + _ROWS_AT_ONCE], advance)
                answers, gave_up = on_first_rank(call, ranks)
                self._answers |= answers
                if gave_up:
                    self.left = 0
                    break
        return len(rows)

    def _call(
        self, rows: np.ndarray, advance: Callable[[int], None]
    ) -> tuple[dict[int, Answer], str | None]:
        messages = zip(self._hashes[rows].tolist(), self._shown.messages(rows), strict=True)
        return self._caller.ask(messages, advance), self._caller.gave_up

    def voted(self) -> Dataset:
        """Return the data with the LLM as its last source. Copies of a row share its vote."""
        votes = {key: names for key, names in self._answers.items() if names is not None}
        rows, classes = self._rows_of(list(votes)), self._question.classes
        code = {name: number for number, name in enumerate(classes)}
        lines = [[code[name] for name in votes[key]] for key in self._hashes[rows].tolist()]
        codes = np.array([one for line in lines for one in line], np.int64)
        parts = np.ones(len(codes), bool), codes, np.cumsum([0, *map(len, lines)])
        named = sp.csr_array(parts, shape=(len(rows), len(classes)))
        own, others = Votes.of(SOURCE, rows, named, len(self._data)), self._data.votes
        return replace(self._data, votes=own if others is None else Votes.joined([others, own]))

    def conclude(self) -> Bundle:
        """A collective: warn of what went amiss, and return the facts for `metrics.json`."""
        counts, gave_up = on_first_rank(self._outcome, self._job.ranks)
        abstentions = sum(answer is None for answer in self._answers.values())
        if gave_up or counts["failures"]:
            fault = gave_up or f"The calls about {counts['failures']:,} rows failed."
            self._job.warn(
                f"{fault} The job went on with {len(self._answers):,} answers of the LLM.",
                "The same command asks for the rest, and pays for no answer again.",
            )
        if abstentions > _MANY_ABSTENTIONS * len(self._answers):
            self._job.warn(
                f"{abstentions:,} of the LLM's {len(self._answers):,} answers name no class.",
                "Use a server that enforces JSON schemas, or a larger model. For one that reasons "
                "first, raise llm.max_tokens. These answers are stored too, so if you change only "
                f"the server, delete {FOLDER}/{FILE} to ask again.",
            )
        if left_out := self._shown.left_out:
            self._job.warn(
                f"The LLM was not shown the columns {listed(left_out)}.",
                "If it needs them to tell the class, join them into a column of text.",
            )
        facts = {"model": self._question.settings.model, "budget": self._budget, **counts}
        return facts | {"reused": self._reused, "abstentions": abstentions}

    def _outcome(self) -> tuple[dict[str, int], str | None]:
        caller = self._caller
        if not self._answers and (fault := caller.last_failure or caller.gave_up):
            raise MDRLError(
                f"The LLM gave no answer ({fault}). Check llm.url, llm.model and the server's log, "
                "and run again."
            )
        return {name: caller.counts[name] for name in _COUNTED}, caller.gave_up

    def _rows_of(self, hashes: list[int]) -> np.ndarray:
        return np.flatnonzero(np.isin(self._hashes, np.array(hashes, np.uint64)))
