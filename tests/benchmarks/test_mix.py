"""The benchmark that derives the default blend."""

import json
import shutil

import numpy as np
import pytest

from benchmarks.mix import __main__ as command
from benchmarks.mix import scores
from benchmarks.mix.derive import TOTAL, derive
from benchmarks.mix.pool import Member, pool
from mdrl_scale.select.default_blend import MIXES
from tests.support.labelling import clusters, multiclass

GOOD, COPY, OTHER, NOISE = (Member(f"raw logistic strength={number}") for number in range(1, 5))


def task(seed):
    """Two members each see the class through their own noise. One has a copy, and one sees none."""
    random, y = np.random.default_rng(seed), np.arange(600) % 2
    signs = np.eye(2)[y] * 2 - 1
    good, other, noise = random.normal(size=(3, 600, 1)) * [1, -1]
    found = np.stack([0.7 * signs + good, 0.7 * signs + good, 0.7 * signs + other, noise])
    held_out, judges = np.split(found.astype(np.float32), [60], axis=1)
    labels = multiclass(y[:60]), multiclass(y[:60]), multiclass(y[60:])
    members, arrays = [GOOD, COPY, OTHER, NOISE], (held_out, judges, judges, np.zeros((4, 3)))
    return scores.Scored(f"set{seed}", "random", "table", members, *labels, *arrays)


def test_noise_and_a_copy_are_dropped_and_noise_weighs_least():
    derived = derive([task(seed) for seed in range(20)], sizes=(2, 2, 4))
    kept = derived.at(1)
    assert OTHER in kept and (GOOD in kept) != (COPY in kept)
    assert sum(kept.values()) == pytest.approx(TOTAL)
    assert derived.weights[NOISE] < min(kept.values()) / 2


def test_of_two_equal_members_the_stored_one_stays():
    tasks = [task(seed) for seed in range(5)]
    for member in GOOD, COPY:
        assert set(derive(tasks, (2, 2, 4), {member: 1, OTHER: 1}).at(1)) == {member, OTHER}


def test_every_derived_entry_comes_from_the_pool():
    for target, kinds in json.loads(MIXES.read_text()).items():
        for kind, mix in kinds.items():
            if mix["source"] != "set by hand":
                assert set(map(Member.of, mix["entries"])) <= set(pool(target, kind))


@pytest.mark.slow
def test_the_command_scores_once_and_writes_only_the_mix_that_it_derived(tmp_path, monkeypatch):
    old = json.loads(MIXES.read_text())
    stored = map(Member.of, old["multiclass"].pop("table")["entries"])
    members = [one for one in stored if one.entry().role == "raw"][:2]
    monkeypatch.setattr(scores, "pool", lambda *_: members)
    for seed in range(2):
        X, _, truth = clusters((100, 100), apart=2, seed=seed)
        np.savez(tmp_path / f"set{seed}.npz", X=X, truth=truth)
    file = shutil.copy(MIXES, tmp_path / "mixes.json")
    arguments = [str(tmp_path), "--draws=1", f"--scores={tmp_path / 'scores'}", f"--file={file}"]
    command.main(arguments)
    monkeypatch.delattr(scores, "_Runner")
    command.main([*arguments, "--write"])
    new = json.loads(file.read_text())
    assert set(map(Member.of, new["multiclass"].pop("table")["entries"])) == set(members)
    assert new == old
