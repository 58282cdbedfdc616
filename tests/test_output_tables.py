"""CSV files hold their rows and nothing else, however the table is chunked."""

from itertools import pairwise

import pyarrow as pa
import pytest

from mdrl_scale.output.tables import write_csv

TABLE = pa.table({"a": ["x", "y"], "b": [1, 2]})


@pytest.mark.parametrize("cuts", [(0, 0, 2), (0, 1, 1, 2), (0, 2, 2), (0, 0)])
def test_empty_chunks_write_nothing(tmp_path, cuts):
    chunks = [TABLE[start:stop] for start, stop in pairwise(cuts)]
    write_csv(tmp_path / "rows.csv", pa.concat_tables(chunks))
    assert (tmp_path / "rows.csv").read_bytes() == b"a,b\n" + b"x,1\ny,2\n" * bool(cuts[-1])
