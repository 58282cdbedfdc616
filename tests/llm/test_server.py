"""Servers that fail, and what never leaves or reaches a message."""

import logging
import threading
import time
import traceback
from collections import Counter
from email.utils import formatdate

import pytest

from benchmarks.mock_llm import row_of, serving
from mdrl_scale.config import Config
from mdrl_scale.errors import InputError, MDRLError
from mdrl_scale.llm import ask_llm, check_llm, server
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.runtime.job import Job
from tests.support.llm import SHOWN, TEXTS, ask, pick, truthful
from tests.support.ranks import on_ranks

KEY = "sk-made-up-0123456789abcdef"


@pytest.fixture(autouse=True)
def quick_retries_and_a_key(monkeypatch):
    monkeypatch.setattr(server, "_FIRST_PAUSE", 0)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.mark.parametrize("as_date", [False, True])
def test_no_call_is_made_before_the_time_in_retry_after(tmp_path, as_date):
    times, allowed = [], []

    def respond(request):
        times.append(time.time())
        if allowed:
            return truthful(request)
        allowed.append(int(times[0]) + 2 if as_date else times[0] + 1)
        return 429, {"Retry-After": formatdate(allowed[0], usegmt=True) if as_date else "1"}, {}

    with serving(respond) as mock:
        votes, facts = ask(mock.url, tmp_path)
    assert min(times[1:]) >= allowed[0] - 0.01
    assert (len(votes), facts["calls"], facts["retries"]) == (12, 12, 1)


def test_the_concurrency_is_used_and_not_passed(tmp_path):
    together, inside, most = threading.Barrier(3, timeout=60), set(), []

    def respond(request):
        inside.add(row_of(request))
        most.append(len(inside))
        if 2 <= len(most) <= 4 and not together.broken:
            together.wait()
            time.sleep(0.2)
        inside.remove(row_of(request))
        return truthful(request)

    with serving(respond) as mock:
        ask(mock.url, tmp_path, budget=40, concurrency=3)
    assert max(most) == 3


def test_a_row_that_fails_abstains_and_is_not_stored(tmp_path, caplog):
    data, job = dataset_from_arrays(TEXTS[:8], classes=["bank", "food", "sport"]), Job()
    faults = {TEXTS[0]: (500, {}, f"Bearer {KEY}"), TEXTS[1]: (400, {}, {}), TEXTS[2]: (200, {}, 7)}
    with serving(lambda request: faults.get(row_of(request)) or truthful(request)) as mock:
        votes, facts = ask(mock.url, tmp_path, data, job)
        assert sorted(votes) == [3, 4, 5, 6, 7] and facts["failures"] == 3
        assert max(Counter(map(row_of, mock.requests)).values()) <= 10
        faults.clear()
        assert ask(mock.url, tmp_path, data)[1]["calls"] == 3
    assert "3 rows failed" in job.warnings[0]["message"] and KEY not in caplog.text


@pytest.mark.parametrize("fault", [(503, {}, {}), (429, {"Retry-After": "86400"}, {})])
def test_the_job_goes_on_with_its_answers_when_the_server_stays_down(tmp_path, fault):
    job = Job()
    with serving(lambda request: truthful(request) if mock.calls <= 5 else fault) as mock:
        votes, _ = ask(mock.url, tmp_path, job=job, budget=80, concurrency=1)
    assert len(votes) == 5 and mock.calls <= 5 + 10 * 5
    assert "went on with 5 answers" in job.warnings[0]["message"]


def test_options_that_the_server_refuses_are_dropped_once(tmp_path):
    def respond(request):
        if "max_tokens" in request:
            return 400, {}, "Unsupported parameter: 'max_tokens'"
        return (422, {}, "no") if "response_format" in request else truthful(request)

    with serving(respond) as mock:
        assert len(ask(mock.url, tmp_path)[0]) == 12
    assert mock.calls == 14 and mock.requests[-1]["max_completion_tokens"] == 256


@pytest.mark.parametrize(
    ("status", "words", "most_calls"),
    [(401, "refuses the key", 1), (404, "has no model 'mock'", 1), (500, "gave no answer", 140)],
)
def test_a_server_that_cannot_answer_ends_the_job_and_no_message_holds_the_key(
    tmp_path, caplog, status, words, most_calls
):
    def echo(request):
        return status, {}, {"error": f"{request['headers']['authorization']} or {KEY[:12]}***"}

    caplog.set_level(logging.INFO)
    with serving(echo) as mock, pytest.raises(MDRLError, match=words) as caught:
        ask(mock.url, tmp_path, budget=80)
    assert mock.requests[0]["headers"]["authorization"] == f"Bearer {KEY}"
    assert mock.calls <= most_calls
    assert KEY[:12] not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_a_server_that_never_answers_is_given_up(tmp_path):
    ended = threading.Event()
    with serving(lambda request: ended.wait(60) and truthful(request)) as mock:
        with pytest.raises(InputError, match=r"llm\.timeout"):
            ask(mock.url, tmp_path, timeout=0.2)
        ended.set()
    assert mock.calls <= 2


def test_a_server_that_is_down_is_refused_before_any_work():
    with serving(truthful) as gone:
        config = Config.from_dict({"llm": {"url": gone.url, "model": "mock"}})
    with pytest.raises(InputError, match="cannot be reached"):
        check_llm(dataset_from_arrays(TEXTS, SHOWN), config, Job())


def test_rows_go_to_no_address_but_that_of_the_setting(tmp_path, monkeypatch):
    with serving(truthful) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        for name in "http_proxy", "HTTP_PROXY":
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        for name in "no_proxy", "NO_PROXY":
            monkeypatch.delenv(name, raising=False)
        data, config = dataset_from_arrays(TEXTS, SHOWN), Config.from_dict({"llm": {"model": "m"}})
        check_llm(data, config, Job())
        assert ask_llm(data, pick, config, Job()) == (data, None)
        moved = 307, {"Location": f"{other.url}/chat/completions"}, {}
        with serving(lambda request: moved) as mock, pytest.raises(InputError, match="redirects"):
            ask(mock.url, tmp_path)
    assert not other.calls


@pytest.mark.parametrize(
    "url", [f"http://me:{KEY}@localhost/v1", f"http://localhost/?k={KEY}", f"localhost:{KEY}", ""]
)
def test_a_wrong_address_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match=r"llm\.url must") as caught:
        Config.from_dict({"llm": {"url": url, "model": "mock"}})
    assert KEY not in str(caught.value)


def test_a_model_stores_no_address_and_an_evaluation_asks_nothing():
    settings = {"llm": {"url": "http://localhost/v1", "model": "mock"}}
    assert "llm" not in Config.from_dict(settings).to_stored()
    assert "llm" not in Config().to_key()
    with pytest.raises(InputError, match="asks no LLM"):
        Config.from_dict({"task": "evaluate", **settings})


def _on_a_rank(ranks, url, folder):
    found = ask(url, folder, job=Job(ranks=ranks), cache=str(folder / "shared"))
    with pytest.raises(InputError, match="has no model"):
        ask(url, folder, job=Job(ranks=ranks), model="other")
    return found


def test_one_rank_calls_and_both_get_its_votes_and_its_error(tmp_path):
    with serving(lambda one: truthful(one) if one["model"] == "mock" else (404, {}, {})) as mock:
        first, second = on_ranks(2, _on_a_rank, mock.url, tmp_path / "two")
        assert mock.calls == 12 + 1
        assert first == second == ask(mock.url, tmp_path / "one")
