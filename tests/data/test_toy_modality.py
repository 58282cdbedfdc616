"""A modality that only this file knows is read, labelled, shown, stored and used on new rows."""

import base64
import io
import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mdrl_scale import MDRLClassifier
from mdrl_scale.backbone.cells import Unreadable, stand_in
from mdrl_scale.data import Modality, register
from mdrl_scale.data.content.embedder import FunctionEmbedder
from mdrl_scale.data.content.modality import MODALITIES
from mdrl_scale.errors import InputError, MDRLError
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
    (warning,) = (one for one in metrics["warnings"] if "149 is not DNA" in one["message"])
    assert "data.categorical" in warning["advice"]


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
    monkeypatch.setattr(Sequences, "show", lambda *_: Image.new("RGBA", (60, 5)))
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
    model = pickle.loads(pickle.dumps(model.fit(form(FRAME[:90]), LABEL[:90])))
    assert model.score(form(NEW), NEW_TRUTH) > 0.9


def test_a_model_is_refused_if_its_modality_has_changed_or_is_not_registered(run, monkeypatch):
    for name, value in ("revision", "2"), ("width", 16):
        with monkeypatch.context() as patch, pytest.raises(InputError, match="as revision 1 did"):
            patch.setattr(Sequences, name, value)
            MDRLClassifier.load(run[0])
    monkeypatch.delitem(MODALITIES, "sequence")
    with pytest.raises(InputError, match="reads sequences, which are not known here"):
        MDRLClassifier.load(run[0])


@pytest.mark.parametrize("shape", [(3, 1), (2,), (1, 2), (3, 5)])
def test_vectors_of_the_wrong_shape_are_refused_and_not_broadcast(shape):
    with pytest.raises(MDRLError, match="a row of 2 numbers"):
        FunctionEmbedder("toy", "1", 2, lambda _: np.ones(shape)).embed(["a", "b", "c"])


def test_only_the_cells_without_a_usable_vector_get_the_stand_in():
    cells = [[1, 2], [3, -3], [0, 0], [np.nan, 1], [np.inf, 1], Unreadable("odd")]
    vectors, faults = FunctionEmbedder("toy", "1", 2, np.array).embed(cells)
    assert np.flatnonzero((vectors == stand_in(2)).all(axis=1)).tolist() == sorted(faults)
    assert [faults[n].split()[-1] for n in range(2, 6)] == ["zeros", "infinity", "infinity", "odd"]
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
