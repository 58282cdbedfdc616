"""The command and the estimator, from class names and an LLM to labels."""

import threading

import pyarrow.parquet as pq
import pytest

from benchmarks.mock_llm import mock_llm, row_of, serving
from mdrl_scale import MDRLClassifier
from tests.support.command import begin, finish, metrics, run, until
from tests.support.content import WORDS, write_table
from tests.support.llm import LABELS, TEXTS, TRUTH, truthful

KEY = "sk-made-up-0123456789abcdef"


def test_the_estimator_learns_from_the_answers(tiny):
    with mock_llm(LABELS) as mock:
        llm = {"url": mock.url, "model": "mock", "budget": 40}
        model = MDRLClassifier(classes=list(WORDS), llm=llm, backbone=tiny, effort="fast")
        model.fit(TEXTS).predict(TEXTS[:3])
    assert mock.calls == model.metrics_["llm"]["calls"] == 40
    assert (model.transduction_ == TRUTH).mean() > 0.8


@pytest.mark.slow
def test_a_killed_job_resumes_on_two_ranks_and_no_file_holds_the_key(tmp_path, tiny):
    write_table(tmp_path / "rows.parquet", text=TEXTS)
    killed = threading.Event()

    def respond(request):
        if mock.calls == 15:
            killed.wait(400)
        if mock.calls in (3, 20):
            return 400, {}, {"error": request["headers"]["authorization"]}
        return truthful(request)

    with serving(respond) as mock:
        job = ["data.path=rows.parquet", "data.classes=[bank,food,sport]", "output=run"]
        job += [f"backbone.text={tiny['text']}", "backbone.tune=false", "effort=fast", "device=cpu"]
        job += [f"llm.url={mock.url}", "llm.model=mock", "llm.budget=40", "llm.concurrency=1"]
        first = begin(tmp_path, *job, "wandb.mode=disabled", OPENAI_API_KEY=KEY)
        until(lambda: mock.calls == 15 or first.poll() is not None, "the calls")
        first.kill()
        printed = finish(first, expect=-9)
        killed.set()
        printed += run(tmp_path, *job, "trainer.devices=2", OPENAI_API_KEY=KEY)

    facts = metrics(tmp_path / "run")["llm"]
    assert (facts["reused"], facts["calls"], facts["failures"]) == (13, 26, 1)
    asked = [row_of(request) for request in mock.requests]
    assert not {*asked[:2], *asked[3:14]} & {*asked[15:]}
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert any(path.suffix == ".wandb" for path in files)
    assert KEY not in printed and not [path for path in files if KEY.encode() in path.read_bytes()]
    assert "given" not in pq.read_table(tmp_path / "run/predictions.parquet")["source"].to_pylist()
