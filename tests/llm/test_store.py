"""No answer is paid for twice, and no more of them than the budget."""

import shutil

import pytest

from benchmarks.mock_llm import row_of, serving
from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.launch.output import check_folder, claim
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.runtime.job import Job
from tests.support.llm import SHOWN, TEXTS, TRUTH, ask, truthful


@pytest.fixture
def mock():
    with serving(truthful) as mock:
        yield mock


def test_a_rerun_is_free_and_a_larger_budget_pays_the_difference(mock, tmp_path):
    votes, facts = ask(mock.url, tmp_path)
    assert len(votes) == 12 and all(names == [TRUTH[row]] for row, names in votes.items())
    tokens = {"prompt_tokens": 12 * 50, "completion_tokens": 12 * 5}
    nothing = dict.fromkeys(["retries", "failures", "reused", "abstentions"], 0)
    assert facts == {"model": "mock", "budget": 12, "calls": 12, **tokens, **nothing}

    # The rows come in another order, with more labels, and the server has moved.
    turned = dataset_from_arrays(TEXTS[::-1], [*TRUTH[::-1][:30], *SHOWN[::-1][30:]])
    with serving(truthful) as moved:
        again, facts = ask(moved.url, tmp_path, turned)
    assert again == {89 - row: names for row, names in votes.items()}
    assert (moved.calls, facts["calls"], facts["reused"]) == (0, 0, 12)
    assert ask(moved.url, tmp_path)[0] == votes  # and now it is down

    assert ask(mock.url, tmp_path, budget=20)[0].items() > votes.items()
    assert mock.calls == len({*map(row_of, mock.requests)}) == 20
    assert ask(mock.url, tmp_path)[0] == votes


def test_a_stopped_job_resumes_to_the_same_votes_even_after_a_torn_line(mock, tmp_path):
    job = Job()

    def respond(request):
        if stopping.calls == 7:  # in the second round
            job.stop.set()
        return truthful(request)

    with serving(respond) as stopping, pytest.raises(Preempted):
        ask(stopping.url, tmp_path / "a", job=job, budget=20, concurrency=1)
    with (tmp_path / "a/llm/answers.jsonl").open("a") as file:
        file.write('{"question": "0')
    resumed, facts = ask(mock.url, tmp_path / "a", budget=20)
    assert (stopping.calls, facts["reused"], mock.calls) == (7, 7, 13)
    assert ask(mock.url, tmp_path / "a", budget=20)[1]["reused"] == 20
    assert resumed == ask(mock.url, tmp_path / "b", budget=20)[0]


def test_trials_and_later_passes_share_answers_which_outlast_the_stages(mock, tmp_path):
    cache = {"cache": str(tmp_path / "stages")}
    votes = [ask(mock.url, tmp_path / trial, job_settings=cache)[0] for trial in "01"]
    shutil.rmtree(tmp_path / "stages")
    review = {"data": {"labels": str(tmp_path / "1/review.csv")}}
    votes.append(ask(mock.url, tmp_path / "next", job_settings=review)[0])
    assert votes[0] == votes[1] == votes[2] and mock.calls == 12


def test_fits_with_no_folder_share_answers_in_memory_or_in_a_named_one(mock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [ask(mock.url, None)[1]["calls"] for _ in range(2)] == [12, 0]
    assert not any(tmp_path.iterdir())
    assert [ask(mock.url, None, cache="kept")[1]["calls"] for _ in range(2)] == [12, 0]


def test_other_classes_are_another_question_and_the_user_is_told(mock, tmp_path):
    ask(mock.url, tmp_path)
    job, more = Job(), dataset_from_arrays(TEXTS, SHOWN, classes=["bank", "food", "sport", "art"])
    assert ask(mock.url, tmp_path, more, job)[1]["calls"] == 12
    assert "asked about anew" in job.warnings[0]["message"]
    assert ask(mock.url, tmp_path)[1]["calls"] == 0


def test_answers_outlast_a_job_that_is_refused_later(mock, tmp_path):
    with pytest.raises(InputError), claim(tmp_path / "run"):
        ask(mock.url, tmp_path / "run")
        raise InputError
    check_folder(tmp_path / "run")
    assert ask(mock.url, tmp_path / "run")[1]["reused"] == 12
