from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from mdrl_scale.config import DataSettings
from mdrl_scale.data import featuriser as featurisers
from mdrl_scale.data import load_featuriser
from mdrl_scale.errors import InputError
from mdrl_scale.load import read_new_rows
from mdrl_scale.store import content_key, load_bundle, save_bundle
from tests.support.tables import load, new_rows, same, write


@dataclass
class WordCount:
    """A kind of input that the package has never heard of."""

    column: str
    id_name = "ticket"

    @property
    def input_names(self):
        return [self.column]

    def transform_table(self, table, reserved, settings):
        for batch in table.batches([self.column], [self.column]):
            texts = batch.table[self.column].to_pylist()
            yield np.array([[len(text.split())] for text in texts], np.float32)

    def state(self):
        return {"kind": "words", "column": self.column}


def test_a_new_kind_is_refused_by_name_until_it_is_registered(tmp_path, monkeypatch):
    save_bundle(tmp_path / "state", WordCount("body").state())
    with pytest.raises(InputError, match="'words'"):
        load_featuriser(load_bundle(tmp_path / "state"))
    monkeypatch.setitem(featurisers.KINDS, "words", lambda state: WordCount(**state))
    path = write(tmp_path / "new.csv", "ticket,body\n7,it is broken\n9,thanks\n")
    ids, features = new_rows(path, load_featuriser(load_bundle(tmp_path / "state")))
    assert ids == [7, 9]
    same(features, [[3], [1]])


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
