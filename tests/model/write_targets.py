"""Write `targets/`: a stored model of each further target, and what it predicted.

Run as `python -m tests.model.write_targets`. Later releases must open these, so never run it again.
"""

from pathlib import Path

import numpy as np

from mdrl_scale import MDRLClassifier, MDRLRegressor
from tests.support.targets import tagged, valued

if __name__ == "__main__":
    folder, quick = Path(__file__).with_name("targets"), {"embed": "identity", "effort": "fast"}
    folder.mkdir()
    (X, tags, _), (points, values, _) = tagged(60, 24), valued(60, 24)
    tagger, regressor = MDRLClassifier(**quick).fit(X, tags), MDRLRegressor(**quick)
    tagger.save(folder / "multilabel")
    regressor.fit(points, np.exp(values - 50)).save(folder / "regression")
    new = tagged(20, seed=1)[0] / 2
    expected = {"tags": tagger.predict(new), "probabilities": tagger.predict_proba(new)}
    expected |= {"values": regressor.predict(new), "intervals": regressor.predict_interval(new)}
    np.savez(folder / "expected.npz", rows=new, **expected)
