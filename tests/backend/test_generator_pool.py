"""The garbage collector may close a generator where waiting for a thread would deadlock."""

import threading
from types import SimpleNamespace

import pytest
import torch

from mdrl_scale.backbone.image import ImageBackbone
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.tables import Table
from tests.support.tables import csv_of, write


def batches_of_a_csv(folder):
    path = folder / "rows.csv"
    write(path, csv_of(a=range(9), b=range(9)))
    return Table([path], DataSettings()).batches(["a"])


def pieces_of_images(folder):
    backbone = SimpleNamespace(device="cpu", _pixels=lambda cell, seed: torch.zeros(1, 3))
    return ImageBackbone.pieces(backbone, [b""] * 9)


@pytest.mark.parametrize("start", [batches_of_a_csv, pieces_of_images])
def test_an_abandoned_read_waits_for_no_thread_and_leaves_none(start, tmp_path, monkeypatch):
    before, generator, joined = {*threading.enumerate()}, start(tmp_path), []
    next(generator)
    workers = {*threading.enumerate()} - before
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "join", lambda thread: joined.append(thread))
        del generator
    assert workers and not joined
    for worker in workers:
        worker.join(30)
        assert not worker.is_alive()
