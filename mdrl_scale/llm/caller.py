"""Ask about many rows, a few at a time, and store each answer as it comes. One rank does this."""

import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

from mdrl_scale.config.llm import LlmSettings
from mdrl_scale.errors import MDRLError, Preempted
from mdrl_scale.llm.question import Answer, Question
from mdrl_scale.llm.rows import Message
from mdrl_scale.llm.server import Reply, RowFailed, Server, Unavailable
from mdrl_scale.llm.store import AnswerStore
from mdrl_scale.runtime.job import Job, log

_MOST_FAILED_IN_A_ROW = 10
_GRACE = 30  # seconds for the calls under way to bring their answers, once the job must stop
_POLL = 0.1


class Caller:
    """Makes a job's calls, and counts them."""

    def __init__(self, question: Question, store: AnswerStore, job: Job) -> None:
        self._question, self._store, self._job = question, store, job
        self._settings: LlmSettings = question.settings
        self._outcomes: queue.SimpleQueue[tuple[int, Reply | Exception]] = queue.SimpleQueue()
        self._under_way = self._failed_in_a_row = 0
        self.counts = Counter[str]()
        self.last_failure = ""
        self.gave_up: str | None = None  # why no more is asked

    @cached_property
    def _server(self) -> Server:
        return Server(self._question)  # a run whose answers are all stored needs none

    def close(self) -> None:
        if "_server" in vars(self):
            self._server.close()

    def ask(
        self, rows: Iterator[tuple[int, Message]], advance: Callable[[int], None]
    ) -> dict[int, Answer]:
        """Ask about each hash and message, and return the answers that came, by that hash."""
        answers: dict[int, Answer] = {}
        try:
            while True:
                if self._job.stop.is_set():
                    raise Preempted
                # The first call goes alone, so that a wrong setting is met just once.
                is_first = not self.counts["calls"] + self.counts["failures"]
                has_room = self._under_way < (1 if is_first else self._settings.concurrency)
                if has_room and (row := next(rows, None)):
                    self._start(*row)
                elif self._under_way:
                    advance(self._receive(answers))
                else:
                    return answers
        except Unavailable as error:
            self.gave_up = str(error)
            self._drain(answers)
            return answers
        except (MDRLError, Preempted):
            self._drain(answers)
            raise
        finally:
            ended = self.counts["calls"] + self.counts["failures"]
            self.counts["retries"] = max(0, self._server.requests - ended)

    def _start(self, row_hash: int, message: Message) -> None:
        server = self._server

        def call() -> None:
            try:
                self._outcomes.put((row_hash, server.ask(message)))
            except Exception as error:
                self._outcomes.put((row_hash, error))

        # A pool's threads would hold the process after Ctrl-C, until their calls had ended.
        threading.Thread(target=call, daemon=True).start()
        self._under_way += 1

    def _receive(self, answers: dict[int, Answer]) -> int:
        """Wait briefly for a call to end, and return how many have, which is one or none."""
        try:
            row_hash, outcome = self._outcomes.get(timeout=_POLL)
        except queue.Empty:
            return 0
        self._under_way -= 1
        if isinstance(outcome, RowFailed):
            self._note_failure(outcome)
        elif isinstance(outcome, Exception):
            raise outcome
        else:
            answers[row_hash] = answer = self._question.read(outcome.text)
            self._store.add(row_hash, answer)
            self._note_reply(outcome, answer)
        return 1

    def _note_failure(self, failure: RowFailed) -> None:
        if not self.counts["failures"]:
            log.warning("A call to the LLM failed, with %s", failure)
        self.counts["failures"] += 1
        self._failed_in_a_row += 1
        self.last_failure = str(failure)
        if self._failed_in_a_row >= _MOST_FAILED_IN_A_ROW:
            raise Unavailable(f"{_MOST_FAILED_IN_A_ROW} calls in a row failed.")

    def _note_reply(self, reply: Reply, answer: Answer) -> None:
        self._failed_in_a_row = 0
        self.counts["calls"] += 1
        self.counts["prompt_tokens"] += reply.prompt_tokens
        self.counts["completion_tokens"] += reply.completion_tokens
        if answer is None:
            if not self.counts["no_class"]:
                cut = ", which was cut at llm.max_tokens" * reply.is_cut
                log.info("The LLM named no class in %r%s.", self._server.quoted(reply.text), cut)
            self.counts["no_class"] += 1

    def _drain(self, answers: dict[int, Answer]) -> None:
        """Send nothing more, but keep the answers that are already paid for."""
        self._server.halted.set()
        deadline = time.monotonic() + _GRACE
        while self._under_way and time.monotonic() < deadline:
            try:
                self._receive(answers)
            except MDRLError:  # it follows from the halt, or repeats its cause
                continue
