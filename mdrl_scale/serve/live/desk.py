"""Hand out the questions of one model, and take their answers."""

import io
from dataclasses import asdict, astuple, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
from fastapi import HTTPException

from mdrl_scale.data.formats.escaping import unescaped
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reviews import sheets
from mdrl_scale.labels.reviews.following import GONE
from mdrl_scale.labels.reviews.journal import Entry, Journal, standing
from mdrl_scale.output.tables import write_rows
from mdrl_scale.review.live.learner import Learner
from mdrl_scale.review.questions import Question
from mdrl_scale.serve.live.course import Course
from mdrl_scale.serve.live.leases import Leases
from mdrl_scale.serve.live.rows import ShownRows
from mdrl_scale.serve.live.tickets import Asked, Tickets
from mdrl_scale.store import content_key

LEASES = "leases.json"
NOBODY = "(not asked)"  # who skips the rows that an audit was drawn without
_PAST = 30  # questions that a person can still undo after a reload
# The run asks these whatever the row's earlier answers, so only an answer to them closes them.
_ASKED_ANEW = "audit", "conflict", "unlisted_label", "suspect_label"


class Desk:
    """The live review of one model. One thread at a time may use it."""

    def __init__(
        self, learner: Learner, rows: ShownRows, journal: Journal, tickets: Tickets, notes: Path
    ) -> None:
        """Go on from what the journal holds. The folder `notes` has the leases and the chart."""
        self._learner, self._rows, self._journal, self._tickets = learner, rows, journal, tickets
        self._leases, self._course = Leases(notes / LEASES), Course(notes / "course.jsonl")
        self._known_classes = len(rows.layout["classes"])
        self._learn()

    def state(self, who: str, seat: str) -> dict[str, Any]:
        """Return where the review stands, and the ticket of the question that the seat holds."""
        held = self._leases.of(seat)
        return {
            "review": self._tickets.issuer,
            "answers": len(self._answered),
            "own": sum(entry.who == who for entry in self._answered),
            "progress": asdict(self._progress),
            "course": self._course.drawn(),
            "typed": self._typed,
            "holds": held and self._tickets.sign(held),
        }

    def page(self, who: str) -> dict[str, Any]:
        """Return the page's layout, with the person's last questions and what they said of each."""
        entries = [entry for entry in self._journal.entries if entry.who == who]
        undone = {entry.undoes for entry in entries}
        given = [entry for entry in entries if not entry.undoes and entry.key not in undone]
        past = [*dict.fromkeys(map(Asked.of, given))][-_PAST:]
        given = [entry for entry in given if Asked.of(entry) in past]
        steps = [
            {"at": past.index(Asked.of(entry)), "key": entry.key, "cell": entry.label, "text": text}
            for entry, text in zip(given, _plain([entry.label for entry in given]), strict=True)
        ]
        questions = [self._shown(self._bare(asked), asked) | {"isPast": True} for asked in past]
        return self._rows.layout | {"questions": questions, "steps": steps}

    def next_question(self, seat: str, audit: bool) -> dict[str, Any] | None:
        """Lease a question to the seat, and return it. `audit` allows only audit rows."""
        question = self._due(seat, audit)
        if question is None:
            taken = {self._rows.row_of(asked) for asked in self._leases.all} - {GONE}
            question = self._learner.next_question(taken, audit)
        if question is None:
            self._leases.save()  # or the row that was just answered would stay leased on disk
            return None
        asked = self._rows.asked(question)
        if asked.reason == "audit":
            self._note_undrawn()
        self._leases.give(asked, seat)
        self._leases.save()
        return self._shown(question, asked)

    def renew(self, seat: str) -> None:
        if asked := self._leases.of(seat):
            self._leases.give(asked, seat)

    def answer(self, key: str, who: str, ticket: str, label: str | None) -> None:
        """Put an answer, or with no `label` a skip, on disk. Its `key` is stored only once."""
        if (asked := self._tickets.read(ticket)) is None:
            raise HTTPException(422, "`ticket` is not that of a question of this review.")
        if who == NOBODY:
            raise HTTPException(422, f"The name {NOBODY} is reserved. Take another.")
        entry = Entry(key, who, _now(), label=label, **asdict(asked))
        if self._is_stored(entry):
            return
        if self._rows.row_of(asked) == GONE:
            raise HTTPException(409, "That row has since been changed, or removed from the data.")
        try:
            if label is not None:
                self._learner.check(str(_plain([label])[0]))
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        self._append(entry)
        self._learn()

    def undo(self, key: str, who: str, seat: str, undoes: str) -> None:
        """Take back the person's answer whose key is `undoes`, and lease its row to the seat."""
        given = self._entry(undoes)
        if given is None or given.who != who or who == NOBODY or given.undoes:
            raise HTTPException(404, "You gave no such answer, so there is nothing to undo.")
        entry = replace(given, key=key, time=_now(), label=None, undoes=undoes)
        if not self._is_stored(entry):
            self._append(entry)
            self._learn()
        if (asked := Asked.of(given)) not in self._closed:
            self._leases.give(asked, seat)
            self._leases.save()

    def answers_file(self) -> str:
        """Return everyone's answers as a file that `data.labels` reads."""
        file, table = (
            io.BytesIO(),
            sheets.as_table(sheets.of_entries(standing(self._journal.entries))),
        )
        write_rows(file, table, header=True, ids=["id"])
        return "\ufeff" + file.getvalue().decode()  # or it would be read in the data's encoding

    def close(self) -> None:
        self._journal.close()

    def _due(self, seat: str, audit: bool) -> Question | None:
        """Return the seat's own open question, or else one that was abandoned."""
        for asked in self._leases.due(seat):
            if audit and asked.reason != "audit":
                continue
            self._leases.drop(asked)
            if (row := self._rows.row_of(asked)) not in self._rows:
                continue
            # An audit row keeps its place in the draw that it came from, under any later model.
            question = self._bare(asked) if asked.reason == "audit" else self._learner.question(row)
            if question is not None:
                return question
        return None

    def _note_undrawn(self) -> None:
        """Tell the next run which rows the audit does not speak for, as a file's blank lines do."""
        for asked in map(self._rows.asked, self._learner.undrawn):
            self._append(
                Entry(content_key(astuple(asked)), NOBODY, _now(), label=None, **asdict(asked))
            )

    def _bare(self, asked: Asked) -> Question:
        reason: Any = asked.reason
        return Question(self._rows.row_of(asked), reason, draw=asked.draw)

    def _shown(self, question: Question, asked: Asked) -> dict[str, Any]:
        """Return a question for the page, which knows a class that is new since the run by name."""
        if question.reason == "audit":  # whatever else is known of it, none may reach the user
            question = self._bare(asked)

        def named(label: Any) -> Any:
            is_new = not isinstance(label, str | None) and label >= self._known_classes
            return self._learner.classes[label] if is_new else label

        question = replace(
            question,
            suggested=named(question.suggested),
            current=named(question.current),
            likeliest=[(named(label), share) for label, share in question.likeliest],
            examples=[(row, named(label)) for row, label in question.examples],
        )
        return self._rows.shown(question, asked) | {"ticket": self._tickets.sign(asked)}

    def _entry(self, key: str) -> Entry | None:
        return next((entry for entry in reversed(self._journal.entries) if entry.key == key), None)

    def _is_stored(self, entry: Entry) -> bool:
        """Return whether an earlier request brought this entry. Refuse another with its key."""
        earlier = self._entry(entry.key)
        if earlier and earlier != replace(entry, time=earlier.time):
            raise HTTPException(409, "`key` is that of another answer. Make a new one for each.")
        return earlier is not None

    def _append(self, entry: Entry) -> None:
        try:
            self._journal.append(entry)
        except OSError as error:
            fault = f"The server cannot write to {self._journal.path}: {error.strerror}."
            raise HTTPException(507, fault) from None

    def _learn(self) -> None:
        """Bring the learner, the leases and the chart in line with the journal."""
        entries = [entry for entry in standing(self._journal.entries) if entry.who != NOBODY]
        self._answered = [entry for entry in entries if entry.label is not None]
        self._closed = set(map(Asked.of, entries))
        for asked in self._closed.intersection(self._leases.all):
            self._leases.drop(asked)
        texts, answers = _plain([entry.label for entry in entries]), dict[int, str | None]()
        for entry, text in zip(entries, texts, strict=True):
            row = self._rows.row_of(Asked.of(entry))
            own = self._learner.own.get(row)
            is_own = own is not None and (own.reason, own.draw) == (entry.reason, entry.draw)
            if own and own.reason in _ASKED_ANEW and not is_own:
                continue
            if entry.reason == "audit" and not is_own:  # of an earlier draw, so it must not teach
                text = None
            if text is not None or row not in answers:  # a skip erases no one's answer
                answers[row] = text
        self._learner.learn(answers)
        self._progress = self._learner.progress()
        self._course.add(len(self._answered), self._progress)
        new = self._learner.classes[self._known_classes :]
        said = dict.fromkeys(filter(None, texts))
        self._typed = [text for text in said if any(name in text for name in new)]


def _plain(cells: list[str | None]) -> list[str | None]:
    """Return cells without the apostrophes that keep a spreadsheet from running them."""
    return unescaped(pa.array(cells, pa.string())).to_pylist()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
