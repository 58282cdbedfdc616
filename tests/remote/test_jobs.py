"""The command, from a bucket to a bucket."""

import base64
import io
import json
import shlex
from functools import partial
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import psutil
import pytest
import yaml
from PIL import Image

from tests.support.bucket import HOST, serving
from tests.support.command import QUIET, begin, finish, run
from tests.support.content import texts

FAST = ["embed=identity", "graph=knn", "propagate=harmonic", "rounds=1", "review.rows=5"]
TWO = [*QUIET, "data.label=kind", "data.id=id", "trainer.devices=2"]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    truth = random.integers(3, size=400)
    frame = pd.DataFrame(4 * np.eye(3)[truth] + random.normal(size=(400, 3)), columns=[*"abc"])
    labels = np.where(np.arange(400) % 5, None, np.array([*"xyz"])[truth])
    return frame.assign(id=range(400), kind=labels, day=np.arange(400) // 50)


def upload(store, frame, prefix):
    for day, rows in frame.groupby("day"):
        content = rows.drop(columns="day").to_parquet(index=False)
        store.files.pipe_file(f"{prefix}/day={day}/part.parquet", content)


def label_on_two_ranks(bucket, through, folder, *settings):
    """Return the predictions, after checking that each rank fetched only its own shards."""
    fetched = set()

    def note(asked):
        if "Range" in asked.headers:
            ranks = [one for one in psutil.Process(job.pid).children() if one.environ().get("RANK")]
            (rank,) = (
                r for r in ranks if asked.port in [c.laddr.port for c in r.net_connections()]
            )
            fetched.add((rank.environ()["RANK"], int(asked.path.split("/")[-2][-1])))

    through(note)
    # With no cache on disk, as with one on each node, no rank can use what another has fetched.
    no_cache = {"MDRL_SCALE_CACHE": "/dev/null", "OMP_NUM_THREADS": "1"}
    job = begin(folder, *TWO, *settings, f"data.path={bucket}/rows", "output=remote", **no_cache)
    finish(job)
    first, second = ({day for rank, day in fetched if rank == own} for own in "01")
    # Two shares may meet within a shard, and the first shard names the columns and their types.
    assert first - {4} == {0, 1, 2, 3} and second - {3} == {0, 4, 5, 6, 7}
    return pd.read_parquet(folder / "remote/predictions.parquet")


def test_each_of_two_ranks_fetches_its_own_shards_and_the_labels_are_the_local_ones(
    store, bucket, through, frame, tmp_path
):
    upload(store, frame, f"{bucket}/rows")
    store.files.get(f"{bucket}/rows", str(tmp_path / "rows"), recursive=True)
    run(tmp_path, *TWO, *FAST, "data.path=rows", "output=local")
    local = pd.read_parquet(tmp_path / "local/predictions.parquet")
    pd.testing.assert_frame_equal(local, label_on_two_ranks(bucket, through, tmp_path, *FAST))


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (400, "backbone.tune=true backbone.steps=2 rounds=1"),
        (4000, "backbone.tune=false graph_rows=1000"),
    ],
    ids=["tuned", "drawn"],
)
def test_each_of_two_ranks_fetches_its_own_shards_of_texts(
    store, bucket, through, tiny, tmp_path, rows, settings
):
    body, labels, truth = texts(rows, per_class=10)
    frame = pd.DataFrame({"id": range(rows), "body": body, "kind": labels})
    # The shards weigh the same, but the first rank's hold only a quarter of the rows.
    frame["day"] = np.repeat(range(8), [rows // 16] * 4 + [3 * rows // 16] * 4)
    padding = [np.random.default_rng(day).bytes(200_000) for day in range(8)]
    frame["padding"] = None
    frame.loc[~frame.day.duplicated(), "padding"] = padding
    upload(store, frame, f"{bucket}/rows")
    common = f"backbone.text={tiny['text']}", "data.text=body", "data.ignore=[padding,day]"
    found = label_on_two_ranks(bucket, through, tmp_path, *common, *settings.split())
    assert (found.label == truth).mean() > 0.95
    metrics = json.loads((tmp_path / "remote/metrics.json").read_text())
    assert metrics["chosen"]["rows_in_graphs"] < 1100
    assert metrics["backbones"][0]["rounds"] == ("tune=true" in settings)


def test_a_run_in_a_bucket_is_finished_answered_and_used_from_any_machine(
    store, bucket, through, frame, tmp_path
):
    upload(store, frame, f"{bucket}/rows")
    out, files = f"{bucket}/my run", store.files
    here, elsewhere = ({"MDRL_SCALE_CACHE": str(tmp_path / name)} for name in ("HERE", "THERE"))
    settings = [*QUIET, *FAST, f"data.path={bucket}/rows", "data.label=kind", "data.id=id"]
    for row in (0, 5):  # shards of labels, which agree with the column
        content = frame.loc[[row], ["id", "kind"]].to_csv(index=False).encode()
        files.pipe_file(f"{bucket}/labels/{row}.csv", content)
    settings.append(f"data.labels={bucket}/labels")

    def table(name, read=pd.read_parquet):
        return read(io.BytesIO(files.cat_file(f"{out}/{name}")))

    is_down = [True]
    through(lambda asked: 403 if is_down and "scores" in asked.path else None)
    said = run(tmp_path, *settings, f"output={out}", expect=2, **here)
    assert f"Cannot write {out}/" in said and "Traceback" not in said
    assert not any(files.du(out, total=False).values())
    is_down.clear()
    said = run(tmp_path, *settings, f"output={out}", **here)
    assert "reused" in said and out in said and "HERE" not in said
    for name in files.find(out):
        assert b"HERE" not in files.cat_file(name), name
    assert yaml.safe_load(files.cat_file(f"{out}/config.yaml"))["output"] == out
    command = next(line for line in said.splitlines() if "mdrl-scale " in line)
    assert any(out in word for word in shlex.split(command))

    review = table("review.csv", pd.read_csv)
    review = review[review.id % 5 > 0][:3].assign(label="z")
    files.pipe_file(f"{out}/review.csv", review.to_csv(index=False).encode())
    run(tmp_path, f"--config={out}/config.yaml", f"data.labels={out}/review.csv", **elsewhere)
    run(tmp_path, *settings, f"output={out}", **here)  # which remembers, with no list of files
    answered = table("predictions.parquet").set_index("id").loc[review.id]
    assert set(answered.label) == {"z"} and set(answered.source) == {"given"}
    assert len(json.loads(files.cat_file(f"{out}/passes.json"))) > 1

    new = [f"model={out}", f"output={out}", *QUIET]
    run(tmp_path, "task=predict", f"data.path={bucket}/rows/day=2", *new, **elsewhere)
    assert table("predict/predictions.parquet").id.tolist() == list(range(100, 150))
    run(tmp_path, "task=explain", f"ids={review.id.iloc[0]}", *new, **elsewhere)
    assert json.loads(files.cat_file(f"{out}/explain/explanation.json"))[0]["label"] == "z"
    said = run(tmp_path, "task=suggest", *settings, f"output={out}", **elsewhere)
    assert f"labels that {out} remembers" in said
    run(tmp_path, "task=answers", *new, **elsewhere)
    assert set(table("answers/answers.csv", pd.read_csv).id) == set(review.id)

    said = run(tmp_path, "-m", *settings, "graph.k=5,9", f"output={bucket}/sweep", expect=2)
    assert "A sweep needs a local or shared folder" in said
    assert {path.name for path in tmp_path.iterdir()} == {"HERE", "THERE"}


def test_images_in_a_bucket_are_labelled_and_shown(store, bucket, tiny, tmp_path):
    random = np.random.default_rng(0)
    for number in range(30):
        pixels = random.integers(60, size=(16, 16, 3), dtype=np.uint8) + 190 * (number % 2)
        Image.fromarray(pixels).save(file := io.BytesIO(), "png")
        folder = ["dark/", "light/"][number % 2] if number < 12 else ""
        store.files.pipe_file(f"{bucket}/photos/{folder}{number}.png", file.getvalue())
    backbone = [f"backbone.image={tiny['image']}", "backbone.tune=false"]
    settings = [f"data.path={bucket}/photos", "data.label=folder", "output=run"]
    run(tmp_path, *QUIET, *FAST, *backbone, *settings)
    labels = pd.read_parquet(tmp_path / "run/predictions.parquet").set_index("id").label
    assert [labels[f"{number}.png"] for number in range(12, 30)] == ["dark", "light"] * 9
    assert "data:image/" in (tmp_path / "run/review.html").read_text()


def test_credentials_in_addresses_reach_no_file_and_no_message(frame, tmp_path):
    (served := tmp_path / "served").mkdir()
    (work := tmp_path / "work").mkdir()
    frame.drop(columns="kind").to_csv(served / "rows.csv", index=False)
    frame[["id", "kind"]].dropna().to_csv(served / "labels.csv", index=False)
    asked = []

    class Guarded(SimpleHTTPRequestHandler):
        def send_head(self):
            asked.append(self.path)
            known = f"Basic {base64.b64encode(b'me:HUSH1').decode()}"
            if self.headers.get("Authorization") == known or self.path.endswith("?sig=HUSH2&v=1"):
                return super().send_head()
            return self.send_error(403)

        def log_message(self, *arguments):
            pass

    with serving(partial(Guarded, directory=served)) as port:
        site, cache = f"{HOST}:{port}", {"MDRL_SCALE_CACHE": str(work / "cache")}
        rows = f"data.path=http://me:HUSH1@{site}/rows.csv"
        settings = [*FAST, "device=cpu", "wandb.mode=offline", "data.id=id"]
        labels = f"data.labels=http://{site}/labels.csv?sig=HUSH2&v=1"
        said = run(work, "-m", *settings, rows, labels, "output=sweep", **cache)
        wrong = f"data.labels=http://{site}/labels.csv?sig=HUSH3"
        said += run(work, *settings, rows, wrong, "output=refused", expect=2, **cache)
        assert f"Cannot read http://{site}/labels.csv: access is denied" in said

        (served / "run").symlink_to(work / "sweep/0")
        asked.clear()
        model = f"model=http://me:HUSH1@{site}/run"
        said += run(work, "task=predict", model, f"data.path={served}/rows.csv", *QUIET, **cache)
    assert all(path.startswith("/run/model/") for path in asked)  # and none that the model names
    assert "HUSH" not in said
    assert list(work.rglob("*.wandb"))
    for file in work.rglob("*"):
        assert "HUSH" not in file.name and not (file.is_file() and b"HUSH" in file.read_bytes()), (
            file
        )
