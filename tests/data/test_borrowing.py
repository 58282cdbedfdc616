"""Ranks read texts for one another, each from its own share of the files."""

import json

import numpy as np
import pytest

from mdrl_scale.backbone.cells import EMPTY
from mdrl_scale.config import DataSettings
from mdrl_scale.data.content import column
from mdrl_scale.data.content.column import Content, Values
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.runtime.job import Job
from tests.support.ranks import on_ranks

TEXTS = [f"text {row}" + " long" * 9 * (row < 20) if row % 7 else "" for row in range(120)]


def borrow_at_random(ranks, paths):
    column._RUN_ROWS, column._MOST_IN_A_PASS = 8, 30
    job, random = Job(ranks=ranks), np.random.default_rng(ranks.rank)
    content = Content.scan(Values("body", "text", Table(paths, DataSettings())), job)
    own = range(*np.append(content.starts, len(TEXTS))[ranks.rank :][:2])
    for count in [0, 1, 10, 200, 50 * ranks.rank]:
        rows = random.integers(len(TEXTS), size=count)
        lent = content.borrowing(rows, job)
        assert set(lent.borrowed) == set(rows.tolist()).difference(own)
        for read in rows, np.arange(len(TEXTS)):
            assert lent.take(read) == [TEXTS[row] or EMPTY for row in read]
    rows = np.arange(100 if ranks.first else 0, len(TEXTS))
    return len(content.borrowing(rows, job, whole_pass=True).borrowed)


@pytest.mark.slow
def test_each_rank_gets_the_rows_that_it_names_unless_a_pass_needs_too_many(tmp_path):
    paths = [tmp_path / f"{shard}.jsonl" for shard in range(2)]
    for path, texts in zip(paths, [TEXTS[:50], TEXTS[50:]], strict=True):
        path.write_text("".join(json.dumps({"body": text}) + "\n" for text in texts))
    assert on_ranks(3, borrow_at_random, paths) == [20, 0, 0]
