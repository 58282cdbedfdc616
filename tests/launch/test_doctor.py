"""`task=doctor` on a healthy machine, and on one whose kernels are wrong."""

import re

import pytest
import torch

from mdrl_scale import doctor
from mdrl_scale.backend.device import DeviceChoice
from mdrl_scale.config import Config
from mdrl_scale.doctor import checks
from mdrl_scale.launch import devices, rank
from mdrl_scale.launch.rendezvous import Rendezvous
from mdrl_scale.launch.request import Request
from mdrl_scale.launch.topology import Topology
from tests.support.command import run
from tests.support.ranks import on_ranks


def examine(device):
    config = Config(task="doctor", device=device)
    return rank._run_doctor(Request(config), Rendezvous(Topology(), Request(config)))


def test_the_doctor_lists_and_checks_and_writes_nothing(tmp_path):
    text = run(tmp_path, "task=doctor")
    assert re.search(rf"^torch +{re.escape(torch.__version__)}", text, re.MULTILINE)
    assert re.search(r"harmonic, sparse .* ok", text)
    assert re.search(r"neighbours .* ok", text)
    assert not list(tmp_path.iterdir())


def test_a_wrong_result_or_a_broken_library_fails(monkeypatch, capsys):
    def broken(device):
        raise ImportError("libfaiss.so is missing")

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(doctor, "check_solvers", lambda device: [("harmonic", 0.5, False)])
    monkeypatch.setattr(doctor, "check_search", broken)
    assert examine("cpu") == 1
    text = capsys.readouterr().out
    assert re.search(r"harmonic +5.0e-01  FAILED", text)
    assert "libfaiss.so is missing" in text


def test_every_gpu_is_checked_on_its_own(monkeypatch, capsys):
    taken = []
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(devices, "join_on_device", lambda *_: DeviceChoice("cuda", gpus=range(3)))
    monkeypatch.setattr(doctor, "take_gpu", taken.append)
    for name in ("check_solvers", "check_search", "check_embedding"):
        monkeypatch.setattr(doctor, name, lambda device: [(f"on {taken[-1]}", 0, taken[-1] != 2)])
    assert examine("cuda") == 1
    found = re.findall(r"on (\d) .* (ok|FAILED)", capsys.readouterr().out)
    assert sorted(found) == sorted([("0", "ok"), ("1", "ok"), ("2", "FAILED")] * 3)


def test_a_gpu_that_torch_counts_but_cannot_use_is_a_warning(monkeypatch, capsys):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for name in ("check_solvers", "check_search"):
        monkeypatch.setattr(doctor, name, lambda device: [])
    assert examine("auto") == 0
    text = capsys.readouterr().out
    assert re.search("WARNING +There is a GPU.*Result +ready, on cpu, but see WARNING", text, re.S)


@pytest.mark.slow
def test_the_doctor_starts_and_tests_every_rank(tmp_path):
    text = run(tmp_path, "task=doctor", "device=cpu", "trainer.devices=2")
    for check in ("harmonic, sparse", "solve across ranks", "DDP training"):
        assert sorted(re.findall(rf"^rank (\d):   {check} .* ok", text, re.M)) == ["0", "1"]
    assert text.count("Result") == 1
    assert not list(tmp_path.iterdir())


def with_nothing_exchanged(ranks):
    def own_gradients(_, bucket):
        unchanged = torch.futures.Future()
        unchanged.set_result(bucket.buffer())
        return unchanged

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mdrl_scale.embed.trainer._mean_in_float64", own_gradients)
        patch.setattr("mdrl_scale.backend.exchange.Halo.fill", lambda halo, vector: None)
        return [passed for _, _, passed in checks.check_ranks("cpu", ranks)]


@pytest.mark.slow
def test_the_checks_between_ranks_notice_lost_data():
    assert on_ranks(2, with_nothing_exchanged)[1] == [False, False]


def test_the_check_of_the_embedding_runs():
    assert list(checks.check_embedding("cpu")) == [("embedding", 0.0, True)]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_asking_for_a_gpu_that_is_not_there_is_refused(tmp_path):
    assert run(tmp_path, "device=cuda", expect=2).startswith("mdrl-scale: device=cuda needs a GPU")
    assert not list(tmp_path.iterdir())
