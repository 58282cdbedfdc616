"""The benchmark of labels that are no clean sample."""

import pandas as pd
import pytest

from benchmarks import trust
from tests.support.labelling import clusters


@pytest.mark.slow
def test_copies_change_nothing_and_narrow_labels_cover_a_third(tmp_path):
    X, _, truth = clusters((450, 450), apart=2.0)
    pd.DataFrame(X, columns=list("abcde")).assign(truth=truth).to_parquet(tmp_path / "rows.parquet")
    means = trust.main([str(tmp_path)])
    assert means["accuracy"].iloc[1:3].tolist() == pytest.approx(
        [means["accuracy"].iloc[0]] * 2, abs=1
    )
    assert means["covered"].tolist() == pytest.approx([100, 100, 100, 20], abs=10)
