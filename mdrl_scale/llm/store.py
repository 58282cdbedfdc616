"""Keep the LLM's answers as they come, so that none is paid for twice.

A file has a line of JSON for each answer, and one for each round, which lists the rows that it is
about to ask about. A row is known by the hash of its cells, and neither its text nor the LLM's own
words are stored.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mdrl_scale.config import Config
from mdrl_scale.config.llm import FOLDER
from mdrl_scale.errors import InputError
from mdrl_scale.llm.question import Answer, Question
from mdrl_scale.runtime.job import Job

FILE = "answers.jsonl"
# The lines of the fits that have no folder, by the server's address. They last as the process does.
_IN_MEMORY: defaultdict[str | None, list[dict[str, Any]]] = defaultdict(list)


def shared_folder(config: Config) -> Path | None:
    """Return the folder whose answers other jobs use too, such as the trials of a sweep."""
    if config.llm.cache:
        return Path(config.llm.cache).expanduser()
    return Path(config.cache, FOLDER) if config.cache else None


class AnswerStore:
    """The stored answers to one question.

    A job writes to its output folder, which outlasts its stage files, and to any shared folder. It
    also reads the answers of the runs whose reviews it was given as labels.
    """

    def __init__(self, question: Question, config: Config, job: Job) -> None:
        self._question = question
        own = None if job.cache is None else Path(config.output, FOLDER)
        folders = filter(None, [own, shared_folder(config)])
        self._files = list(dict.fromkeys(folder.resolve() / FILE for folder in folders))
        self._memory = [] if self._files else _IN_MEMORY[config.llm.url]
        files = [*self._files, *(folder / FOLDER / FILE for folder in config.data.label_folders)]

        self.answers: dict[int, Answer] = {}  # by the hash of their row, the oldest first
        self.last_round: list[int] = []  # the hashes of its rows, answered or not
        self.has_others = False  # whether answers to another question are stored
        self._held = {file: self._take_in(_records(file)) for file in dict.fromkeys(files)}
        self._take_in(iter(self._memory))

    def begin_round(self, hashes: list[int]) -> None:
        self._write(self._files, [{"round": [f"{one:016x}" for one in hashes]}])

    def add(self, row_hash: int, answer: Answer) -> None:
        self.answers[row_hash] = answer
        self._write(self._files, [_record(row_hash, answer)])

    def spread(self, answers: dict[int, Answer]) -> None:
        """Copy answers to those of the job's own files that lack them."""
        for file in self._files:
            if lacking := [one for one in answers.items() if one[0] not in self._held[file]]:
                self._write([file], [_record(*one) for one in lacking])

    def _take_in(self, records: Iterator[Any]) -> set[int]:
        """Add the answers among the records, and return their rows' hashes."""
        found, last_round = set(), []
        for record in records:
            try:
                if record["question"] != self._question.key:
                    self.has_others |= "answer" in record
                elif "round" in record:
                    last_round = [int(one, 16) for one in record["round"]]
                else:
                    row_hash, names = int(record["row"], 16), record["answer"]
                    if 0 <= row_hash < 2**64:
                        self.answers.setdefault(row_hash, self._question.checked(names))
                        found.add(row_hash)
            except (LookupError, TypeError, ValueError):  # a damaged line costs only its own answer
                continue
        self.last_round = self.last_round or last_round
        return found

    def _write(self, files: list[Path], records: list[dict[str, Any]]) -> None:
        records = [{"question": self._question.key, **one} for one in records]
        if not self._files:
            self._memory += records
        for file in files:
            _append(file, "".join(f"{json.dumps(one)}\n" for one in records).encode())


def _record(row_hash: int, answer: Answer) -> dict[str, Any]:
    return {"row": f"{row_hash:016x}", "answer": answer}


def _records(file: Path) -> Iterator[Any]:
    if not file.is_file():
        return
    with file.open("rb") as lines:
        for line in lines:
            try:
                yield json.loads(line)
            except ValueError:  # a kill may have torn it
                continue


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot keep the LLM's answers in {folder}: {error.strerror}. Name another folder."
        ) from None


def _append(file: Path, lines: bytes) -> None:
    make_folder(file.parent)
    with file.open("ab+") as stream:
        if stream.tell():
            stream.seek(-1, os.SEEK_END)
            if stream.read(1) != b"\n":  # a torn line must not spoil the next
                lines = b"\n" + lines
        stream.write(lines)
