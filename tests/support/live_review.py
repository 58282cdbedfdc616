"""Small runs to review live, and a client of the review's routes."""

import csv
import uuid

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.labels.reviews.journal import read_entries, standing
from mdrl_scale.launch.output import claim, write_config
from mdrl_scale.serve.live.desk import NOBODY
from tests.support.command import until
from tests.support.labelling import QUICK, clusters, task

NAMES = np.array(["ant", "bee", "=cat"])
FEATURES, SHOWN, CODES = clusters(apart=2.5, per_class=8)
TRUTH, ROWS = NAMES[CODES], range(len(CODES))
QUIETLY = {"device": "cpu", "wandb": {"mode": "disabled"}}


def write_rows(path, order=ROWS, ids=False):
    """Row n has the note `<b>n</b>`, and perhaps the id `00n`."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*"abcde", "note", "label", *["name"] * ids])
        for n in order:
            label = TRUTH[n] if SHOWN[n] >= 0 else ""
            writer.writerow([*FEATURES[n], f"<b>{n}</b>", label, *[f"00{n}"] * ids])
    return str(path)


def labelled_run(folder, ids=False, **settings):
    """Label the table in `folder`, and return the run's folder."""
    data = {"path": write_rows(folder / "rows.csv", ids=ids), "label": "label"}
    data |= {"features": [*"abcde"], "id": "name" if ids else None}
    return finished(folder / "run", data=data, **settings)


def finished(run, **settings):
    """Run the job in this process, and leave the folder as the command does."""
    settings = {**QUICK, **QUIETLY, "review": {"rows": 10, "audit": 12}, **settings}
    with claim(run):
        task(run, **settings)
        write_config(Config.from_dict({**settings, "output": str(run)}))
    return run


def stored(run, undone=False):
    """People's entries in the run's journals: those that stand, or all."""
    paths = sorted(run.rglob("live*.jsonl"))
    entries = [entry for path in paths for entry in read_entries(path) if entry.who != NOBODY]
    return entries if undone else standing(entries)


class Person:
    """Someone who calls the routes as the page does."""

    def __init__(self, client, who="ann"):
        self.client, self.who = client, who

    def post(self, path, expect=200, **body):
        reply = self.client.post(f"/review/{path}", json={"who": self.who, **body})
        assert reply.status_code == expect, reply.text
        return reply.json()

    def state(self, **body):
        return self.post("state", **body)["state"]

    def settled(self):
        """The state, once the server neither reads nor runs."""

        def quiet():
            state = self.state()
            return state["status"] != "loading" and not state["run"]["running"] and state

        return until(quiet, "the review")

    def next(self, **body):
        return self.post("next", **body)["question"]

    def answer(self, question, label, **body):
        """Answer, and return the next question. `self.key` is that of the answer."""
        self.key = body.pop("key", None) or uuid.uuid4().hex
        reply = self.post("answers", key=self.key, ticket=question["ticket"], label=label, **body)
        return reply.get("question")


def true_label(question):
    """The label of the row whose note the question shows."""
    note = question["content"]["rows"][str(question["row"])][-1]
    return str(TRUTH[int(note[3:-4])])
