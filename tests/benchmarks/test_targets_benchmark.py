import pandas as pd
import pytest

from benchmarks import targets
from tests.support.targets import tagged, valued


@pytest.mark.slow
def test_hidden_labels_only_score():
    """With the hidden truth turned over, every model must look bad."""
    X, _, tags = tagged(300)
    tags[100:] ^= 1
    found = targets.multilabel(pd.DataFrame(X), tags, 100, 0)
    assert found["estimated"] > 90 and max(found["micro-F1"], found["peer's micro-F1"]) < 10
    X, _, values = valued(200)
    values[60:] += 100
    found = targets.regression(pd.DataFrame(X), values, 60, 0)
    assert all(99 < found[name] < 101 for name in ("error", *targets.regression_peers(0)))
    assert found["% in interval"] == 0
