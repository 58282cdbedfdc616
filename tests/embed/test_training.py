import os
import random
import signal
from contextlib import contextmanager

import numpy as np
import pytest
import torch

from mdrl_scale.config import TrainerSettings
from mdrl_scale.embed import embed_rows, load_embedding
from mdrl_scale.embed.quality import embedding_quality
from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.runtime.job import Job, Watcher
from mdrl_scale.store import load_bundle, save_bundle
from tests.support.damage import zero
from tests.support.embedding import blobs, fit, own

X, Y = blobs()
NEW_X, NEW_Y = blobs(seed=1)
HELD_OUT = np.arange(len(Y)) < 30


class Steps(Watcher):
    """Counts the steps trained, and calls `action` after each."""

    def __init__(self, action=lambda count: None):
        self.count, self.action = 0, action

    @contextmanager
    def progress(self, title, total):
        def advance(steps):
            if steps == 1:
                self.count += 1
                self.action(self.count)

        yield advance


def precision(embedding):
    return embedding_quality(embedding.transform(NEW_X), NEW_Y)["precision_at_1"]


@pytest.mark.parametrize("mining", ["all", "semi_hard", "batch_hard", "local", "random"])
def test_every_miner_finds_the_classes_under_the_noise(mining):
    assert embedding_quality(NEW_X, NEW_Y)["precision_at_1"] < 0.75
    job = Job()
    embedding = fit(X, Y, job, mining=mining, steps=100)
    assert precision(embedding) > 0.95 and not embedding.collapsed and not job.warnings


def test_a_saved_network_maps_as_before_in_any_blocks(tmp_path, monkeypatch):
    embedding = fit(X, Y, width=7)
    save_bundle(tmp_path / "model", embedding.state())
    loaded = load_embedding(load_bundle(tmp_path / "model"))
    monkeypatch.setattr("mdrl_scale.data.rows.BLOCK_BYTES", 500)
    points = embed_rows(loaded.transform, X, slice(10, 100), Job())
    np.testing.assert_allclose(points, embedding.transform(X)[10:100], atol=1e-5)
    assert points.dtype == np.float32 and loaded.history == embedding.history
    assert embed_rows(loaded.transform, X, slice(5, 5), Job()).shape == (0, 7)
    assert loaded.transform(X[:0]).shape == (0, 7)


def test_the_seed_alone_decides_and_unlabelled_rows_are_not_used():
    y = np.where(HELD_OUT, -1, Y)
    first = fit(X, y).transform(X)
    np.testing.assert_array_equal(first, fit(np.where(y[:, None] < 0, np.nan, X), y).transform(X))
    assert not np.allclose(first, fit(X, y, Job(seed=1)).transform(X))


def test_held_out_rows_are_not_trained_on():
    def losses(features, y, **options):
        return [point["loss"] for point in fit(features, y, patience=99, **options).history]

    changed = np.where(HELD_OUT[:, None], 5 * X, X)
    assert losses(changed, Y, held_out=HELD_OUT) == losses(X, np.where(HELD_OUT, -1, Y))


def test_training_stops_when_held_out_labels_get_worse_and_keeps_its_best_step():
    wrong = np.where(HELD_OUT, (Y + 1) % 3, Y)
    stopped = fit(X, wrong, held_out=HELD_OUT, steps=100, patience=2)
    losses = [point["held_out_loss"] for point in stopped.history]
    assert stopped.history[-1]["step"] < 100 and np.argmin(losses) == len(losses) - 3
    full = fit(X, wrong, held_out=HELD_OUT, steps=100, patience=99)
    np.testing.assert_array_equal(stopped.transform(X), full.transform(X))


def test_labels_are_held_out_unasked_only_when_plentiful():
    assert "held_out_loss" not in fit(X, Y, steps=2).history[0]
    assert "held_out_loss" in fit(*blobs(6000), steps=2).history[0]


def test_retraining_goes_on_from_the_start_and_leaves_it_alone():
    start = fit(X, Y, steps=100)
    before = start.transform(X)
    neighbours = np.argsort(np.square(before[:, None] - before).sum(axis=2), axis=1)[:, 1:6]
    again = fit(X, Y, start=start, neighbours=neighbours, steps=3, hidden=None)
    assert precision(again) > 0.95 > precision(fit(X, Y, steps=3))
    np.testing.assert_array_equal(start.transform(X), before)
    assert not np.array_equal(again.transform(X), before)


def test_one_label_a_class_and_a_thousand_classes():
    assert not fit(X, np.where(np.arange(len(Y)) < 3, Y, -1)).collapsed
    assert not fit(*blobs(2000, classes=1000), steps=5).collapsed


@pytest.mark.parametrize("name", ["mdrl", "thesis", "selected", "lmnn"])
def test_one_class_is_refused(name):
    with pytest.raises(InputError, match="two classes"):
        fit(X, np.where(Y == 1, 1, -1), name=name)


def test_the_thesis_keeps_the_architecture_with_the_least_held_out_loss(monkeypatch):
    monkeypatch.setattr("mdrl_scale.embed.training_config.THESIS_HIDDEN", ([1], [24], [1, 1]))
    chosen = fit(X, Y, name="thesis", hidden=None, steps=80)
    assert chosen.architecture["hidden"] == [24] and precision(chosen) > 0.95


@pytest.mark.parametrize(
    "settings", [{}, {"name": "thesis", "hidden": None}, {"encoder": own("WithDropout")}]
)
def test_a_signalled_run_resumes_from_its_step_bit_for_bit(tmp_path, settings):
    options = {"held_out": HELD_OUT, "steps": 45, "patience": 99, **settings}
    plain = Job(watcher=Steps())
    expected = fit(X, Y, plain, **options)

    at = plain.watcher.count - 28
    job = Job(scratch=tmp_path, watcher=Steps(lambda count: count == at and job.stop.set()))
    with pytest.raises(Preempted):
        fit(X, Y, job, **options)
    job.stop.clear()
    resumed = fit(X, Y, job, **options)
    np.testing.assert_array_equal(resumed.transform(X), expected.transform(X))
    assert resumed.history == expected.history and job.watcher.count == plain.watcher.count


def test_a_crashed_run_resumes_from_its_periodic_checkpoint_but_no_other_run_does(tmp_path):
    job = Job(scratch=tmp_path, watcher=Steps(lambda count: 1 / (count - 8)))
    with pytest.raises(ZeroDivisionError):
        fit(X, Y, job, TrainerSettings(checkpoint_seconds=0))
    np.testing.assert_array_equal(fit(X, Y, job).transform(X), fit(X, Y).transform(X))
    assert job.watcher.count == 31
    fit(X, Y, job, margin=0.3)
    assert job.watcher.count == 61


def test_training_with_a_damaged_checkpoint_starts_again(tmp_path):
    job = Job(scratch=tmp_path, watcher=Steps(lambda count: 1 / (count - 8)))
    with pytest.raises(ZeroDivisionError):
        fit(X, Y, job, TrainerSettings(checkpoint_seconds=0))
    zero(next(tmp_path.glob("training-*/weights.0.weight.npy")))
    np.testing.assert_array_equal(fit(X, Y, job).transform(X), fit(X, Y).transform(X))
    assert job.watcher.count == 8 + 30


def test_a_collapse_is_reported():
    job = Job()
    assert fit(X, Y, job, encoder=own("Constant")).collapsed
    assert "does not tell the classes apart" in job.warnings[0]["message"]


def test_batch_hard_mining_that_collapses_is_retried():
    job, y = Job(), np.random.default_rng(0).permutation(Y)
    options = {"name": "thesis", "mining": "batch_hard", "learning_rate": 0.1, "steps": 100}
    assert not fit(X, y, job, held_out=np.zeros(len(y), bool), **options).collapsed
    assert "trained again" in job.warnings[0]["message"]


def test_divergence_names_the_setting():
    with pytest.raises(InputError, match=r"embed\.learning_rate"):
        fit(X, Y, learning_rate=1e30)


def test_lightning_leaves_the_process_alone_even_under_slurm(tmp_path, monkeypatch, capfd, caplog):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("another trial's")
    for name, value in {"SLURM_NTASKS": "4", "SLURM_JOB_NAME": "a", "WORLD_SIZE": "4"}.items():
        monkeypatch.setenv(name, value)

    def surroundings():
        handlers = [signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGUSR1)]
        return handlers, dict(os.environ), os.listdir(), random.getstate()

    def randomness():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()

    before, seeds, threads, during = surroundings(), randomness(), torch.get_num_threads(), []
    job = Job(watcher=Steps(lambda count: during.append(surroundings())))
    fit(X, Y, job, steps=2, encoder=own("WithDropout"))
    with torch.no_grad():
        fit(X, Y, job, steps=2)
    assert during == [before] * 4 and surroundings() == before
    assert randomness() == seeds and torch.get_num_threads() == threads
    # Under SLURM, Lightning imports gcsfs if it is installed, and that logs a line of its own.
    assert capfd.readouterr() == ("", "") and {one.name for one in caplog.records} <= {"gcsfs"}


def test_ctrl_c_stays_a_keyboard_interrupt():
    def interrupt(count):
        raise KeyboardInterrupt

    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        fit(X, Y, Job(watcher=Steps(interrupt)))
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("mixed", [False, True])
def test_a_gpu_learns_what_the_cpu_does(mixed):
    embedding = fit(X, Y, Job(device="cuda"), TrainerSettings(mixed_precision=mixed), steps=100)
    assert precision(embedding) > 0.95
    np.testing.assert_allclose(embedding.transform(X, "cuda"), embedding.transform(X), atol=1e-3)
