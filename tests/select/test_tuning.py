"""Tuning a backbone: its gradient, its judging, its budget and its resumption."""

import signal
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mdrl_scale import MDRLClassifier
from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import Config
from mdrl_scale.embed import tuning
from mdrl_scale.embed.classes import RowsByClass
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.runtime.job import Job
from mdrl_scale.tuning.judge import may_gain_later
from mdrl_scale.tuning.schedule import Pace, on_labels
from tests.support.command import metrics, run
from tests.support.content import COLOURS, WORDS, encoded, picture, texts, write_table
from tests.support.labelling import multiclass
from tests.support.ranks import on_ranks
from tests.support.whole_job import agreement, interrupt, predictions, trace

BODY, LABEL, TRUTH = texts(120, per_class=5)


def fit(backbone, body=BODY, label=LABEL, **settings):
    return MDRLClassifier(effort="fast", backbone=backbone | settings).fit(body, label)


def first_gradients(ranks, backbone):
    """For texts and for augmented images, from a batch that the ranks cannot share evenly."""
    config, seen = Config.from_dict({"backbone": backbone | {"steps": 1}}), []

    def note(self, _):
        seen.append(
            np.concatenate([p.grad.ravel() for p in self.parameters() if p.grad is not None])
        )

    tuning.BackboneTuning.on_before_optimizer_step = note
    images = [encoded(picture(list(COLOURS)[row % 3], row)) for row in range(15)]
    for cells in BODY[:15], images:
        (content,) = dataset_from_arrays(cells).content
        model = BackboneSpec.find(content.kind, config.backbone).load("cpu")
        rows = cells, np.arange(15) // 5, model.embed(cells)[0]
        tuning.tune(
            model,
            *rows,
            on_labels(multiclass(rows[1]), content, config),
            config.trainer,
            Job(ranks=ranks),
        )
    del tuning.BackboneTuning.on_before_optimizer_step
    return seen


@pytest.mark.slow
def test_two_ranks_give_the_gradient_of_one(tiny):
    expected = first_gradients(Ranks(), tiny)
    for found in on_ranks(2, first_gradients, tiny):
        for two, one in zip(found, expected, strict=True):
            assert np.linalg.norm(two - one) < 1e-4 * np.linalg.norm(one)


def test_the_cost_is_counted_by_cores_precision_and_trained_layers(monkeypatch):
    def pace(threads, dtype=torch.float32, upper=False):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        return Pace.of(SimpleNamespace(embeds_in=dtype, trains_in=dtype), 1e9, upper, Job())

    one = pace(1)
    assert one.minutes(60, 60) == pytest.approx(4 * one.embedding)
    assert pace(1, upper=True).training == pytest.approx(2 * one.embedding)
    assert pace(8).embedding == pytest.approx(one.embedding / 8)
    assert one.training / 8 < pace(8).training < one.training / 2
    assert pace(1, torch.bfloat16).minutes(60, 60) < one.minutes(60, 60) / 2


def test_a_batch_of_many_classes_holds_neighbours():
    y, config = np.arange(400) // 5, Config()
    centres = (np.arange(80) // 4 * 100.0 + np.arange(80) % 4)[:, None]
    training = on_labels(multiclass(y), dataset_from_arrays(BODY).content[0], config)
    sampler = tuning.CellSampler(range(400), y, RowsByClass(y), centres, training, 0, Ranks())
    (rows, _), labels = sampler.batch(0)
    assert len(set(rows)) == 48 and np.array_equal(y[rows], labels)
    assert sorted(np.unique(labels // 4, return_counts=True)[1]) == [16, 16, 16]
    assert sampler.batch(0)[0][0] == rows != sampler.batch(1)[0][0]


def test_no_backbone_is_judged_on_labels_that_it_saw(tiny):
    """It learns random labels by heart, and the estimate must still be that of chance."""
    label = [*np.random.default_rng(0).permutation(TRUTH[:60]), *[None] * 60]
    model = fit(tiny, label=label, tune=True, steps=200, learning_rate=0.003)
    curve = model.metrics_["training"][0]["history"]
    assert curve[-1]["loss"] < curve[0]["loss"] / 3
    assert model.metrics_["estimated_accuracy"] < 0.55
    assert model.metrics_["backbones"][0]["tuned_accuracy"] < 0.55


def test_copies_of_a_text_do_not_judge_each_other(tiny):
    label = np.random.default_rng(0).permutation(TRUTH[:30]).tolist()
    model = fit(tiny, BODY[:30] * 3 + BODY[30:60], label * 3 + [None] * 30, tune=True, steps=2)
    assert model.metrics_["estimated_accuracy"] < 0.6


@pytest.mark.slow
def test_auto_tunes_where_the_class_is_not_what_the_backbone_sees():
    """The real backbone sorts texts by topic, and the class is the kind of question."""
    random, truth = np.random.default_rng(0), np.arange(150) % 3
    topics = [word for words in WORDS.values() for word in words]
    body = [
        "{} was the {} {} for {} {}".format(
            ["who", "when", "where"][code], *random.choice(topics, 4)
        )
        for code in truth
    ]
    label = np.where(np.arange(150) < 18, truth, -1)
    frozen, auto = (fit({}, body, label, tune=tune) for tune in (False, "auto"))
    assert auto.metrics_["backbones"][0]["reason"] == "held-out labels show a gain"
    assert (auto.transduction_ == truth).mean() > (frozen.transduction_ == truth).mean() + 0.05


def test_auto_leaves_it_frozen_where_tuning_harms_or_costs_too_much(tiny, monkeypatch):
    frozen = fit(tiny).label_distributions_
    harmed = fit(tiny, tune="auto", steps=5, learning_rate=10)
    assert harmed.metrics_["backbones"][0]["reason"] == "held-out labels show no gain"
    assert np.array_equal(harmed.label_distributions_, frozen)
    monkeypatch.delattr(tuning, "tune")
    costly = fit(tiny, tune="auto", budget_minutes=0)
    assert "backbone.budget_minutes" in costly.metrics_["backbones"][0]["reason"]
    assert np.array_equal(costly.label_distributions_, frozen)


@pytest.mark.parametrize(
    "rise, accuracy, counts, expected",
    [
        (0.05, 0.8, [10, 10], True),
        (0.5, 0.8, [10, 10], False),  # clear harm
        (0.05, 1.0, [10, 10], False),  # nothing left to gain
        (0.05, 0.8, [16, 4], False),  # no better than the commonest class
    ],
)
def test_confident_rows_get_the_benefit_of_the_doubt(rise, accuracy, counts, expected):
    losses = np.linspace(0.1, 1, 20)
    assert may_gain_later(losses, (1 + rise) * losses, accuracy, np.array(counts)) is expected


@pytest.mark.parametrize("tune, rounds", [("auto", 0), (True, 2)])
def test_one_label_a_class(tiny, tune, rounds):
    model = fit(tiny, label=[*TRUTH[:3], *[None] * 117], tune=tune, steps=2)
    assert model.metrics_["backbones"][0]["rounds"] == rounds
    assert (model.transduction_ == TRUTH).mean() > 0.9


@pytest.mark.slow
def test_a_killed_job_ends_as_if_undisturbed_and_so_do_two_ranks(tiny, tmp_path):
    write_table(tmp_path / "rows.parquet", body=["", *BODY, ""], label=[None, *LABEL, None])
    job = "data.path=rows.parquet data.label=label effort=fast rounds=2 device=cpu backbone.steps=6"
    job = *job.split(), f"backbone.text={tiny['text']}", "backbone.tune=true", "wandb.mode=disabled"
    run(tmp_path, *job, "output=calm", **interrupt(tmp_path / "all"))

    points, notes = [("tune-fold", 3, "kill"), ("tune", 4, "kill")], tmp_path / "notes"
    killed = *job, "output=run", "trainer.checkpoint_seconds=0"
    for _ in points:
        run(tmp_path, *killed, expect=-signal.SIGKILL, **interrupt(notes, *points))
    run(tmp_path, *killed, **interrupt(notes, *points))
    assert predictions(tmp_path / "run").equals(predictions(tmp_path / "calm"))
    for stage in ("check tune-fold", "check tune"):  # no step ran twice
        assert trace(notes)[stage] == trace(tmp_path / "all")[stage]

    run(tmp_path, *job, "output=two", "trainer.devices=2")
    assert agreement(tmp_path / "two", tmp_path / "calm") > 0.98
    one, two = (metrics(tmp_path / name)["training"][0]["history"] for name in ("calm", "two"))
    assert [p["loss"] for p in two] == pytest.approx([p["loss"] for p in one], rel=1e-3)


@pytest.mark.slow
def test_a_sweep_embeds_and_judges_once(tiny, tmp_path):
    write_table(tmp_path / "rows.parquet", body=BODY, label=LABEL)
    job = "-m data.path=rows.parquet data.label=label effort=fast backbone.steps=2 output=sweep"
    sweep = "propagate=harmonic,poisson", f"backbone.text={tiny['text']}", "backbone.tune=true"
    text = run(tmp_path, *job.split(), *sweep, "wandb.mode=disabled", **interrupt(tmp_path))
    done = trace(tmp_path)
    assert (done["finished tune-fold"], done["finished tune"]) == (3, 1)
    assert text.count("backbone: reused 1 of 1 blocks") == 2  # the frozen and the tuned
