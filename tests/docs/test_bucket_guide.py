"""The guide from a bucket to a served model, with a real S3 server, browser and curl."""

import json
import shutil
import subprocess

import pandas as pd
import pytest

from tests.docs.manual import commands, is_right, run_commands
from tests.support.browser import LiveLabeller
from tests.support.bucket import store  # noqa: F401
from tests.support.command import metrics, until
from tests.support.content import texts
from tests.support.live_review import Person
from tests.support.server import start

GUIDE = "docs/guides/bucket_to_server.md"


def given(run):
    found = pd.read_parquet(run / "predictions.parquet")
    return dict(found[found["source"] == "given"][["id", "label"]].values)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_from_a_bucket_to_a_served_model(store, browser, tiny, tmp_path):  # noqa: F811
    body, labels, intents = texts(400, per_class=5)
    ids = [f"T{row}" for row in range(400)]
    rows = pd.DataFrame({"ticket": ids, "customer": range(400), "body": body, "intent": labels})
    truth, bucket, run = dict(zip(ids, intents, strict=True)), store.new_bucket(), tmp_path / "run1"
    rows = rows.sort_values("intent", ignore_index=True)  # the labels are all of the first week
    store.files.pipe_file(f"{bucket}/tickets/week=1/0.parquet", rows[:300].to_parquet())
    lines = [line.replace("s3://desk", bucket) for line in commands(GUIDE, "mdrl-scale", "curl")]
    label, serve, curl, again, predict = lines

    small = f"backbone.text={tiny['text']}", "backbone.tune=false", "effort=fast", "review.audit=40"
    run_commands(tmp_path, [label], *small)
    found = pd.read_parquet(run / "predictions.parquet")
    assert found["customer"].tolist() == rows["customer"][:300].tolist()
    assert set(found["week"]) == {1} and metrics(run)["totals_basis"]["from"] == "estimate"

    assert serve == "mdrl-scale task=serve model=run1 serve.port=8000 &"
    with start(run) as server, server.client() as client:  # the same, on a free port
        tab, answers = LiveLabeller(browser, server), given(run)
        for count in range(43):
            if count == 3:
                tab.row()
                tab.click("#audit")
                tab.sees("#why", "Drawn at random")
            ticket = tab.row()
            answers[ticket] = truth[ticket]
            tab.enter(truth[ticket])
        tab.sees("#count", "43 answers saved")
        before = Person(client).state()["edition"]
        tab.click("#run")
        until(lambda: Person(client).state().get("edition", before) != before, "the run", 0.5)
        assert given(run) == answers and metrics(run)["totals_basis"]["from"] == "audit"
        for intent, total in metrics(run)["totals"].items():
            count = sum(truth[ticket] == intent for ticket in rows["ticket"][:300])
            assert total["interval"][0] <= count <= total["interval"][1]

        line = curl.replace("http://localhost:8000", f"--noproxy '*' {server.url}")
        line = f"MDRL_SCALE_TOKEN={server.token}; {line}"
        reply = subprocess.run(line, shell=True, capture_output=True, check=True).stdout
        (one,) = json.loads(reply)["predictions"]
        assert (one["id"], one["label"]) == ("T9001", "bank")

        store.files.pipe_file(f"{bucket}/tickets/week=2/0.parquet", rows[300:].to_parquet())
        before = Person(client).state()["edition"]
        run_commands(tmp_path, [again, predict])
        assert given(run) == answers and metrics(run)["audit"]["answers"] == 40
        assert 0 < metrics(run)["review"]["audit"] < 40
        until(lambda: Person(client).state().get("edition", before) != before, "the new model")
        assert Person(client).next(audit=True)["id"] in rows["ticket"][300:].tolist()

    with store.files.open(f"{bucket}/labelled/2/predictions.parquet") as file:
        found = pd.read_parquet(file)
    assert found["customer"].tolist() == rows["customer"][300:].tolist()
    assert is_right(found["label"], found["id"].map(truth))
