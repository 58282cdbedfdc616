"""How `format_2/` was written. Its rows have a heavy tail, an extreme cell and gaps."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from mdrl_scale import MDRLClassifier
from mdrl_scale.store import FORMAT_VERSION
from tests.support.labelling import clusters

FOLDER = Path(__file__).parent / "format_2"

if __name__ == "__main__":
    assert FORMAT_VERSION == 2
    FOLDER.mkdir()
    X, y, _ = clusters((40, 40, 40), apart=2.5, width=3)
    rows = pd.DataFrame({"a": X[:, 0], "b": np.exp(2 * X[:, 1]), "c": X[:, 2]})
    rows.loc[0, "a"], rows.loc[1, "a"] = 9999999, np.nan
    names, expected = np.array(["ash", "elm", "oak", None])[y], rows[:20].copy()
    for name, method in ("blend", "auto"), ("boosted", {"name": "boosted", "trees": 5}):
        model = MDRLClassifier("identity", propagate=method, effort="fast").fit(rows, names)
        model.save(FOLDER / name)
        expected[name] = model.predict_proba(rows[:20])[:, 0]
    expected.to_csv(FOLDER / "expected.csv", index=False)

    cells = sp.coo_matrix(X)
    wide = sp.csr_matrix((cells.data, (cells.row, 400_000 * cells.col)), (len(X), 1 << 20))
    model = MDRLClassifier("identity", propagate="harmonic", effort="fast").fit(wide, y)
    model.save(FOLDER / "sparse")
    sp.save_npz(FOLDER / "rows.npz", wide[:20])
    np.save(FOLDER / "sparse.npy", model.predict_proba(wide[:20]))

    X, y, _ = clusters((400, 400, 400), apart=1.5, per_class=10, width=3)
    model = MDRLClassifier("identity", effort="fast", graph_rows=1000).fit(X, y)
    model.save(FOLDER / "student")
    np.save(FOLDER / "student.npy", np.c_[X[:40], model.predict_proba(X[:40])])
