from pathlib import Path

import pytest

from mdrl_scale.config import DataSettings
from mdrl_scale.data import load_featuriser
from mdrl_scale.errors import InputError
from mdrl_scale.load import read_new_rows
from mdrl_scale.store import content_key, load_bundle
from tests.support.tables import load, write


def test_an_unknown_kind_is_refused_by_name():
    with pytest.raises(InputError, match="'words'"):
        load_featuriser({"kind": "words"})


def test_the_tabular_state_is_stored_as_format_1_has_it():
    stored = load_bundle(Path(__file__).parents[1] / "model/format_1/boosted")["encoding"]
    assert content_key(load_featuriser(stored).state()) == content_key(stored)


def test_new_rows_are_checked_at_once_and_can_be_read_twice(tmp_path):
    path = write(tmp_path / "t.csv", "a,b\n1.5,2\n3,5\n")
    featuriser = load(path).featuriser
    rows = read_new_rows(DataSettings(path), featuriser)
    assert [[len(block) for _, block in rows] for _ in range(2)] == [[2], [2]]
    with pytest.raises(InputError, match="lacks the column 'b'"):
        read_new_rows(DataSettings(write(tmp_path / "new.csv", "a,c\n1,2\n")), featuriser)
