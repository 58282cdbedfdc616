"""Ranks that are really killed, frozen or slow. None of the others sees a connection close."""

import os
import signal
import time
from contextlib import contextmanager

import psutil
import pytest

from mdrl_scale.launch.topology import RENDEZVOUS_FILE, Topology
from tests.support.command import (
    QUIET,
    STAND_IN,
    begin,
    finish,
    has_ended,
    metrics,
    waiting_ranks,
)

pytestmark = pytest.mark.slow

SECONDS = 8
JOB = [*QUIET, f"trainer.heartbeat_seconds={SECONDS}", "output=run"]


@contextmanager
def with_no_parent(folder, size, *settings):
    """As under an srun that ends no task for another's sake."""
    shared = {RENDEZVOUS_FILE: str(folder / "meet"), "GLOO_SOCKET_IFNAME": "lo", **STAND_IN}
    places = [Topology("parent", rank, size, rank, (size,)).variables() for rank in range(size)]
    job = *JOB, f"trainer.devices={size}", *settings
    ranks = [begin(folder, *job, **shared, **place) for place in places]
    try:
        yield ranks
    finally:
        for rank in ranks:
            rank.kill()


def test_every_survivor_of_a_killed_rank_ends(tmp_path):
    with with_no_parent(tmp_path, 3, "data.id=stuck") as ranks:
        waiting_ranks(tmp_path / "run", 3)
        ranks[1].kill()
        assert finish(ranks[0], expect=1).startswith("mdrl-scale: Rank 1 has given no sign of life")
        assert "another rank has ended" in finish(ranks[2], expect=1)


def test_a_frozen_rank_is_named_and_ended(tmp_path):
    job = begin(tmp_path, *JOB, "trainer.devices=2", "data.id=wait", **STAND_IN)
    frozen = waiting_ranks(tmp_path / "run", 2)[1]
    os.kill(frozen, signal.SIGSTOP)
    text = finish(job, expect=1)
    assert text.startswith("mdrl-scale: Rank 1 has given no sign of life") and text.count("\n") == 1
    assert has_ended(frozen)


def test_neither_long_work_on_one_rank_nor_a_suspended_job_is_a_loss(tmp_path):
    job = begin(tmp_path, *JOB, "trainer.devices=2", "data.id=long", **STAND_IN)
    waiting_ranks(tmp_path / "run", 1)
    time.sleep(1.25 * SECONDS)
    workers = psutil.Process(job.pid).children()
    for worker in workers:
        worker.suspend()
    time.sleep(1.25 * SECONDS)
    for worker in workers:
        worker.resume()
        time.sleep(1)
    finish(job)
    assert [seen["sum"] for seen in metrics(tmp_path / "run")["ranks"]] == [3, 3]
