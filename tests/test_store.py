import json

import numpy as np
import pytest

from mdrl_scale.errors import InputError
from mdrl_scale.store import atomic_file, content_key, load_bundle, save_bundle
from mdrl_scale.store.keys import sampled_key
from tests.support.damage import zero


def test_a_bundle_comes_back_whole_even_with_awkward_keys(tmp_path):
    save_bundle(tmp_path, {"$array": "x", "a/b": [np.arange(3), None], "A b": [np.ones(2)]})
    found = load_bundle(tmp_path)
    assert found["$array"] == "x"
    assert found["a/b"][0].tolist() == [0, 1, 2] and found["A b"][0].tolist() == [1, 1]


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    (tmp_path / "file").write_text("whole")
    with pytest.raises(OSError, match="disk full"), atomic_file(tmp_path / "file") as partial:
        partial.write_text("ha")
        raise OSError("disk full")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "whole"}


def test_a_pickled_array_is_never_opened(tmp_path):
    save_bundle(tmp_path, {"a": np.arange(3)})
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(InputError, match="damaged"):
        load_bundle(tmp_path)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "index.json").write_text(json.dumps({"format": 99, "content": {}}))
    with pytest.raises(InputError, match="Upgrade"):
        load_bundle(tmp_path)


def test_keys_tell_apart_what_differs():
    values = [1, "1", [1], [[1], 2], [[1, 2]], np.int32([1]), np.int64([1]), np.int32([[1]]), None]
    assert len({content_key(value) for value in values}) == len(values)
    assert content_key({"a": 1, "b": 2}) == content_key({"b": 2, "a": 1})


def test_an_array_in_two_places_is_stored_once(tmp_path):
    shared = np.arange(3)
    save_bundle(tmp_path, {"a": shared, "b": [shared]})
    assert len(list(tmp_path.glob("*.npy"))) == 1
    assert load_bundle(tmp_path)["b"][0].tolist() == [0, 1, 2]


def test_no_change_of_one_character_in_the_index_goes_unnoticed(tmp_path):
    save_bundle(tmp_path, {"a": np.arange(3), "weight": 0.25, "name": "é", "none": float("nan")})
    assert load_bundle(tmp_path)["name"] == "é"
    index = (tmp_path / "index.json").read_text()
    for place, character in enumerate(index):
        changed = "0" if character == "1" else "1"
        (tmp_path / "index.json").write_text(index[:place] + changed + index[place + 1 :])
        with pytest.raises(InputError, match=r"damaged|Upgrade"):
            load_bundle(tmp_path)


def test_a_mapped_array_is_checked_too(tmp_path):
    save_bundle(tmp_path, {"a": np.ones(3_000_000)})
    assert isinstance(load_bundle(tmp_path)["a"], np.memmap)
    zero(tmp_path / "a.npy")
    with pytest.raises(InputError, match=r"a\.npy does not match its checksum"):
        load_bundle(tmp_path)


def test_a_sampled_key_sees_content_where_the_stamps_are_the_same(tmp_path, monkeypatch):
    path = tmp_path / "table.csv"
    path.write_bytes(b"1" * 300_000)
    stamps = path.stat()
    monkeypatch.setattr(type(path), "stat", lambda *_, **__: stamps)
    before = sampled_key([path])
    assert sampled_key([path]) == before
    zero(path)
    assert sampled_key([path]) != before
