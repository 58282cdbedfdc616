"""`task=doctor` on a healthy machine, and on one whose kernels are wrong."""

import re

import pytest
import torch

from mdrl_scale.config import Config
from mdrl_scale.launch import doctor
from mdrl_scale.launch.topology import Topology
from tests.support.command import run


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
    assert doctor.examine(Config(task="doctor", device="cpu"), Topology()) == 1
    text = capsys.readouterr().out
    assert re.search(r"harmonic +5.0e-01  FAILED", text)
    assert "libfaiss.so is missing" in text


def test_the_check_of_the_embedding_runs():
    assert list(doctor.check_embedding("cpu")) == [("embedding", 0.0, True)]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_asking_for_a_gpu_that_is_not_there_is_refused(tmp_path):
    assert run(tmp_path, "device=cuda", expect=2).startswith("mdrl-scale: device=cuda needs a GPU")
    assert not list(tmp_path.iterdir())
