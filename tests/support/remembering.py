"""Read labels and write a review as a run does, with no model in between."""

import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mdrl_scale.config import Config
from mdrl_scale.labels.answers import draw_note
from mdrl_scale.labels.reviews.journal import Entry, Journal
from mdrl_scale.launch.output import write_config
from mdrl_scale.load import load_dataset
from mdrl_scale.load.remembered import Memory
from mdrl_scale.review.files import Review
from mdrl_scale.review.questions import Question
from mdrl_scale.runtime.job import Job
from mdrl_scale.tasks import run_task
from tests.support.tables import labels_of

ROWS = 12


def table(seed=0, rows=ROWS):
    values = np.random.default_rng(seed).normal(size=(rows, 3)).round(4)
    return pd.DataFrame(values, columns=[*"xyz"]).assign(key=[f"k{n}" for n in range(rows)])


@dataclass
class Desk:
    """A user with a table `rows.csv` and an output folder, in the working folder."""

    settings: dict
    folder: Path = Path("run")

    def run(self, labels=None, ask=2, audit=0, remember=True, label_studio=False, **data):
        """Return each row's label as one character. The review asks about the first open rows."""
        job, data = Job(), {"labels": labels, **self.settings, **data}
        review = {"remember": remember}
        config = Config.from_dict({"output": str(self.folder), "data": data, "review": review})
        memory = Memory.of(config, job)
        self.data = found = load_dataset(config.data, job, need_labels=False, memory=memory)
        known = found.labels.labelled
        rows = np.flatnonzero(~known).tolist()
        asked = [Question(row, "label_next") for row in rows[:ask]]
        asked += [
            Question(row, "audit", draw=draw_note(place, audit, len(found), int(known.sum())))
            for place, row in enumerate(rows[ask : ask + audit], start=1)
        ]
        review = Review.of(asked, found, config.data, job)
        self.page_file, self.said = review.page.answers_file, " ".join(found.notes)
        self.earlier = memory.save(self.folder, found, self.page_file, job)
        review.write(self.folder, job, label_studio, self.earlier)
        write_config(config)
        self.warned = " ".join(one["message"] for one in job.warnings)
        if config.data.target != "multiclass":
            return found.labels.values
        return "".join("." if label is None else str(label) for label in labels_of(found))

    @property
    def answers(self):
        """What the last run made of the answers' reasons."""
        found = self.data.answers
        names = "audit", "skipped", "suggested", "confirmed", "repeated", "conflicts"
        return {name: [int(row) for row in getattr(found, name)] for name in names}

    def review(self):
        return pd.read_csv(self.folder / "review.csv", dtype=str, keep_default_na=False)

    def fill(self, labels, path=None):
        """Answer the review's first lines, where a dot is a blank. Return where it was saved."""
        review, path = self.review(), Path(path or self.folder / "review.csv")
        review.loc[: len(labels) - 1, "label"] = [one.strip(".") for one in labels]
        path.parent.mkdir(exist_ok=True)
        review.to_csv(path, index=False)
        return str(path)

    def live(self, who, line, label, **cells):
        """Answer a line of the review as a server stores it, and return the entry's key."""
        asked, key = self.review().iloc[line], uuid.uuid4().hex
        cells = {
            name: asked.get(name) or None for name in ("reason", "draw", "fingerprint")
        } | cells
        journal = Journal(self.folder)
        journal.append(Entry(key, who, "2027-01-01T00:00:00Z", asked["id"], label=label, **cells))
        journal.close()
        return key

    def export(self):
        settings = {"task": "answers", "model": str(self.folder), "output": "exported"}
        run_task(Config.from_dict(settings), Job())
        return "exported/answers.csv"
