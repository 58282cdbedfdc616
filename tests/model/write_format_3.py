"""How `format_3/` was written. Its labels cover only some rows, and an audit corrects the model."""

from pathlib import Path

import numpy as np
import pandas as pd

from mdrl_scale import MDRLClassifier
from mdrl_scale.store import FORMAT_VERSION, load_bundle
from tests.support.labelling import clusters

FOLDER = Path(__file__).parent / "format_3"

if __name__ == "__main__":
    assert FORMAT_VERSION == 3
    FOLDER.mkdir()
    X, y, truth = clusters((200, 200, 200), apart=2.5, per_class=20, width=3)
    random = np.random.default_rng(0)
    audit = random.choice(np.flatnonzero(y < 0), 150, replace=False)
    elsewhere = (y < 0) & (random.random(len(y)) < 0.5)
    rows = pd.DataFrame(X, columns=list("abc")).assign(site=random.normal(10 * elsewhere))
    y[audit] = np.where(random.random(len(y)) < 0.4, 0, truth)[audit]
    names, new = np.array(["ash", "elm", "oak", None])[y], rows[::30]
    expected = new.copy()
    for name, method in ("boosted", {"name": "boosted", "trees": 5}), ("blend", "auto"):
        model = MDRLClassifier("identity", propagate=method, effort="fast")
        model.fit(rows, names, audit=audit).save(FOLDER / name)
        expected[name] = model.predict_proba(new)[:, 0]
    assert load_bundle(FOLDER / "blend")["correction"] is not None
    expected.assign(covered=model.is_covered(new)).to_csv(FOLDER / "expected.csv", index=False)
