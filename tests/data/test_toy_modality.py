"""A modality that only this file knows is read, labelled, shown, stored and used on new rows."""

import base64
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mdrl_scale import MDRLClassifier
from mdrl_scale.backbone.cells import Unreadable
from mdrl_scale.data import Modality, register
from mdrl_scale.data.content.modality import MODALITIES
from mdrl_scale.errors import InputError
from tests.support.labelling import answered, predictions, review, task

TRIPLETS = [a + b + c for a in "ACGT" for b in "ACGT" for c in "ACGT"]
MOTIFS = {"coli": "GATTACA", "moss": "CCGG", "yeast": "TATAAT"}


class Sequences(Modality):
    """Strings of DNA, embedded by the counts of their triplets and shown in codons."""

    name, width = "sequence", len(TRIPLETS)

    def recognises(self, value):
        return isinstance(value, str) and bool(re.fullmatch("[ACGT]{12,}", value.upper()))

    def read(self, value, folder):
        return value.upper() if self.recognises(value) else Unreadable("not DNA")

    def embed(self, cells):
        return np.array([[cell.count(triplet) for triplet in TRIPLETS] for cell in cells])

    def show(self, cell, side, reading):
        return "·".join(re.findall("..?.?", cell))


@pytest.fixture(autouse=True, scope="module")
def registered():
    register(Sequences())
    yield
    del MODALITIES["sequence"]


def organisms(rows, seed):
    """Return a frame of DNA beside a column of noise, and the truth."""
    random, truth = np.random.default_rng(seed), np.resize(list(MOTIFS), rows)
    dna = [
        "".join(random.permutation([*[MOTIFS[name]] * 5, *random.choice(list("ACGT"), 25)])).lower()
        for name in truth
    ]
    return pd.DataFrame({"dna": dna, "weight": random.normal(size=rows)}), truth


def page_of(output):
    source = (output / "review.html").read_text()
    return json.loads(re.search(r'application/json">(.*?)</script>', source)[1])


FRAME, TRUTH = organisms(150, seed=0)
FRAME.loc[149, "dna"] = "sample lost"
LABEL = np.where(np.arange(150) < 24, TRUTH, None)
NEW, NEW_TRUTH = organisms(30, seed=1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dna")
    FRAME.assign(species=LABEL).to_csv(folder / "rows.csv", index=False)
    data = {"path": str(folder / "rows.csv"), "label": "species"}
    return folder / "run", data, task(folder / "run", data=data)


def test_it_is_read_and_labelled(run):
    output, _, metrics = run
    found = predictions(output)
    assert (found["label"] == TRUTH).mean() > 0.95
    assert metrics["column_importance"][0]["column"] == "dna"
    assert np.flatnonzero(found["source"] == "unreached").tolist() == [149]
    assert any("149 is not DNA" in warning["message"] for warning in metrics["warnings"])


def test_it_is_shown_for_review_and_in_the_report(run):
    page, line = page_of(run[0]), review(run[0])[0]
    dna = FRAME["dna"][int(line["id"])]
    place = page["columns"].index({"name": "dna", "kind": "text"})
    assert page["rows"][line["id"]][place] == Sequences().show(dna.upper(), 0, {})
    assert line["dna"] == dna
    assert re.search("([ACGT]{3}·){12}", (run[0] / "report.html").read_text())


def test_answers_are_taken(run, tmp_path):
    lines = review(run[0], "label_next")
    data = run[1] | {"labels": answered(tmp_path / "answers.csv", lines, TRUTH)}
    task(tmp_path / "second", data=data)
    assert (predictions(tmp_path / "second")["source"] == "given").sum() == 24 + len(lines) > 24


def test_it_may_be_shown_as_a_picture(run, tmp_path, monkeypatch):
    monkeypatch.setattr(Sequences, "shown_as", "image")
    monkeypatch.setattr(Sequences, "show", lambda *_: Image.new("RGB", (60, 5)))
    task(tmp_path, task="suggest", data={"path": run[1]["path"], "ignore": "species"})
    (picture,) = page_of(tmp_path)["pictures"]
    assert Image.open(io.BytesIO(base64.b64decode(picture))).size == (60, 5)


def test_the_stored_model_labels_new_rows(run, tmp_path):
    NEW.to_parquet(tmp_path / "new.parquet")
    task(tmp_path, task="predict", model=str(run[0]), data={"path": str(tmp_path / "new.parquet")})
    found = predictions(tmp_path)["label"]
    assert (found == NEW_TRUTH).mean() > 0.9
    assert MDRLClassifier.load(run[0]).label(NEW)["label"].to_pylist() == found.tolist()


@pytest.mark.parametrize("form", [lambda frame: frame, lambda frame: frame["dna"].tolist()])
def test_an_estimator_is_fitted_on_it(form):
    model = MDRLClassifier(effort="fast", embed="identity")
    assert model.fit(form(FRAME[:90]), LABEL[:90]).score(form(NEW), NEW_TRUTH) > 0.9


def test_a_model_is_refused_if_its_modality_has_changed_or_is_not_registered(run, monkeypatch):
    monkeypatch.setattr(Sequences, "revision", "2")
    with pytest.raises(InputError, match="as revision 1 did"):
        MDRLClassifier.load(run[0])
    monkeypatch.delitem(MODALITIES, "sequence")
    with pytest.raises(InputError, match="reads sequences, which are not known here"):
        MDRLClassifier.load(run[0])
