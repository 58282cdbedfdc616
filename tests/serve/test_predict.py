"""`POST /predict` gives what `task=predict` gives, for every kind of input and target."""

import base64
import json
import shutil
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from pydantic_core import to_json

from mdrl_scale import MDRLClassifier, MDRLRegressor
from mdrl_scale.backbone.cells import FileSpan
from tests.support.content import COLOURS, encoded, picture, texts
from tests.support.labelling import clusters, task
from tests.support.orders import ORDER, ask, check_same, orders, write_orders_run
from tests.support.server import in_process
from tests.support.targets import tagged, valued

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUICK = {"embed": "identity", "propagate": "logistic", "effort": "fast", "device": "cpu"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return write_orders_run(tmp_path_factory.mktemp("orders"))


def by_the_task(model, path, data=None, **settings):
    data = {"path": str(path), **(data or {})}
    task(path.parent / "out", task="predict", model=str(model), data=data, **settings)
    return pq.read_table(path.parent / "out/predictions.parquet").to_pylist()


def as_file(rows, folder):
    (folder / "new.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "new.jsonl"


def saved(estimator, folder):
    estimator.save(folder / "stored")
    return folder / "stored"


def test_a_table_of_numbers_dates_categories_and_vectors(run, tmp_path):
    rows = orders(60, seed=1)
    rows[0] |= {"amount": None, "day": None, "shop": None, "vector": None}
    rows[1] |= {"amount": "12.5", "day": "3 March 2024", "shop": " NORTH ", "paid": "yes"}
    rows[2] |= {"amount": "$1,200.50", "shop": "never seen", "vector": "[0.5, 1, 2]"}
    rows[3] |= {"amount": 1e7, "floor": 2.0, "vector": {"size": 3, "indices": [1], "values": [2]}}
    rows[4] |= {"amount": "N/A", "floor": "2", "vector": [1, None, 2]}
    with in_process(run) as client:
        served = ask(client, rows)
    check_same(served, by_the_task(run, as_file(rows, tmp_path)))
    assert [one["id"] for one in served] == [row["order"] for row in rows]
    assert len({one["label"] for one in served}) == 3


def test_a_nested_object_may_be_null(tmp_path):
    rows = [
        {"to": {"shop": row["shop"], "bill": {"sum": row["amount"]}}, "label": row.get("label")}
        for row in orders(90, labelled=45)
    ]
    data = {"path": str(as_file(rows, tmp_path)), "label": "label"}
    task(tmp_path / "run", data=data, propagate={"name": "logistic"})
    new = [rows[0], {"to": None}, {"to": {"shop": "east", "bill": None}}]
    with in_process(tmp_path / "run") as client:
        check_same(ask(client, new), by_the_task(tmp_path / "run", as_file(new, tmp_path)))
        assert "lacks the column 'to.bill.sum'" in ask(client, [{"to": {"shop": "east"}}], 422)


def test_a_duration_is_sent_in_iso_8601(tmp_path):
    took = pd.to_timedelta(np.arange(90) % 3 * 70_000 + np.arange(90) * 500.25 - 9000, "s")
    table = pd.DataFrame({"took": took, "label": [*"abc"] * 15 + [None] * 45})
    table.to_parquet(path := tmp_path / "t.parquet")
    task(
        tmp_path / "run", data={"path": str(path), "label": "label"}, propagate={"name": "logistic"}
    )
    by_pandas = json.loads(table.to_json(orient="records", date_format="iso"))
    by_pydantic = [{"took": json.loads(to_json(one.to_pytimedelta()))} for one in took]
    written = by_the_task(tmp_path / "run", path)
    with in_process(tmp_path / "run") as client:
        for rows in by_pandas, by_pydantic:
            check_same(ask(client, rows), written)
        for cell in "P", "PT", "P1M", "P99999999D":
            assert f"'{cell}' is not a date" in ask(client, [{"took": cell}], 422)


def test_the_settings_of_predict_apply(run, tmp_path):
    rows = [row | {"label": n, "note_a": "x", "note_b": 1.5} for n, row in enumerate(orders(80, 2))]
    data = {"keep": ["note_*", "label", "shop"], "id": "label"}
    settings = {"costs": {"c": 50}, "accept": {"precision": 0.5}}
    with in_process(run, data=data, **settings) as client, in_process(run) as plain:
        served, usual = ask(client, rows), ask(plain, rows)
    check_same(served, by_the_task(run, as_file(rows, tmp_path), data, **settings))
    assert list(served[0])[-4:] == ["note_a", "note_b", "label (data)", "shop"]
    for column in "label", "accept":
        assert [one[column] for one in served] != [one[column] for one in usual]


def test_keys_come_in_any_order_or_case_and_a_row_with_no_id_gets_its_place(run):
    turned = dict(reversed(ORDER.items()))
    shouted = {name.upper(): cell for name, cell in ORDER.items() if name != "order"}
    with in_process(run) as client:
        served = ask(client, [ORDER, turned, shouted, ORDER | {"more": {"a": 1}}])
        assert ask(client, []) == []
    assert [one.pop("id") for one in served] == [ORDER["order"]] * 2 + [2, ORDER["order"]]
    check_same(served, served[:1] * 4)


@pytest.mark.parametrize("kind", ["tags", "numbers"])
def test_tags_and_numbers_from_a_plain_array(kind, tmp_path):
    X, y, _ = tagged(150, 60) if kind == "tags" else valued(150, 60)
    X = np.hstack([X, X[::-1], X[:, :2] ** 2])  # so that x10 sorts before x2
    ridge = MDRLRegressor(**QUICK | {"propagate": "ridge"})
    model = saved((MDRLClassifier(**QUICK) if kind == "tags" else ridge).fit(X, y), tmp_path)
    new = np.vstack([X[:8] + 0.1, X[:2] * 40])
    np.save(tmp_path / "new.npy", new)
    written = by_the_task(model, tmp_path / "new.npy")
    forms = (
        lambda line: {"features": line},
        lambda line: dict(sorted((f"x{n}", cell) for n, cell in enumerate(line))),
        lambda line: {f"column {n}": cell for n, cell in enumerate(line)},
    )
    with in_process(model) as client:
        for form in forms:
            check_same(ask(client, list(map(form, new.tolist()))), written)
    assert ("low" in written[0]) == (kind == "numbers")


@pytest.mark.parametrize("width", [40, 100_000])
def test_sparse_rows(width, tmp_path):
    X, y, _ = clusters([30] * 3)
    X = sp.hstack([X.clip(0), sp.csr_matrix((len(X), width - 5))], "csr")
    model, new = saved(MDRLClassifier(**QUICK).fit(X, y), tmp_path), X[:6].tolil()
    new[0, width - 1] = 3
    sp.save_npz(tmp_path / "new.npz", new := new.tocsr())
    rows = [
        {"features": {"size": width, "indices": one.indices.tolist(), "values": one.data.tolist()}}
        for one in new
    ]
    rows[1] = {"features": new[1].toarray()[0].tolist()}
    with in_process(model) as client:
        check_same(ask(client, rows), by_the_task(model, tmp_path / "new.npz"))
        outside = {"features": {"size": width, "indices": [width], "values": [1]}}
        assert "rows[1], column 'features'" in ask(client, [rows[0], outside], 422)


def test_texts(tiny, tmp_path, user_cache):
    body, label, _ = texts(60)
    model = saved(MDRLClassifier(**QUICK, backbone=tiny).fit(body, label), tmp_path)
    (tmp_path / "note.txt").write_text(body[0])
    odd = [None, "", "card \ud83d", str(tmp_path / "note.txt"), "soup " * 3000]
    rows = [{"text": one, "n": n} for n, one in enumerate([*texts(9, 1, seed=5)[0], *odd])]
    written = by_the_task(model, as_file(rows, tmp_path))
    shutil.rmtree(user_cache, ignore_errors=True)
    with in_process(model) as client:
        check_same(ask(client, rows), written)
    assert not [path for path in user_cache.rglob("*") if path.is_file()]


@pytest.mark.slow
def test_texts_that_a_student_takes_first(tiny, tmp_path):
    body, label, _ = texts(4000, per_class=15)
    estimator = MDRLClassifier(effort="fast", backbone=tiny, graph_rows=1000).fit(body, label)
    assert estimator.model_.text_student is not None
    model, rows = saved(estimator, tmp_path), [{"text": one} for one in [*body[:40], "zzz"]]
    written = by_the_task(model, as_file(rows, tmp_path))
    with in_process(model) as client:
        check_same(ask(client, rows), written)


@pytest.mark.slow
def test_images_and_texts_beside_a_table_and_no_path_is_opened(tiny, tmp_path, monkeypatch):
    body, label, _ = texts(36)
    files = [encoded(picture(list(COLOURS)[n % 3], n)) for n in range(36)]
    X = pd.DataFrame({"body": body, "photo": files, "size": np.arange(36.0) % 7})
    estimator = MDRLClassifier(**QUICK, backbone=tiny, text="body", image="photo")
    model, new = saved(estimator.fit(X, label), tmp_path), X[:8].copy()
    new.loc[2, "photo"], new.loc[3, "photo"] = None, files[0][:60]
    new.to_parquet(tmp_path / "new.parquet")
    written = by_the_task(model, tmp_path / "new.parquet")
    coded = [
        base64.b64encode(one).decode() if isinstance(one, bytes) else None for one in new.photo
    ]
    coded[1] = f"data:image/png;base64,{coded[1]}"
    rows = [row | {"photo": one} for row, one in zip(new.to_dict("records"), coded, strict=True)]
    (path := tmp_path / "mine.png").write_bytes(files[0])
    opened = []
    monkeypatch.setattr(FileSpan, "read", lambda self: opened.append(self))
    monkeypatch.chdir(tmp_path)
    with in_process(model) as client:
        check_same(ask(client, rows), written)
        span = {"path": str(path), "start": 0, "size": len(files[0])}
        own_address = f"{client.base_url}/health"
        for cell in str(path), path.name, path.as_uri(), own_address, span, [str(path)], "abcd", 7:
            said = ask(client, [rows[0], rows[0] | {"photo": cell}], 422)
            assert "rows[1]" in said and "'photo'" in said
        bomb = b"GIF89a\xff\xff\xff\xff\0\0\0,\0\0\0\0\xff\xff\xff\xff\0\x02\x02D\x01\0;"
        (found,) = ask(client, [rows[0] | {"photo": base64.b64encode(bomb).decode()}])
    assert found["source"] == written[3]["source"] == "unreached" and not opened


@pytest.mark.slow
def test_a_model_of_nodes_refuses_new_rows(tmp_path):
    pairs = [(a + start, b + start) for start in (0, 12) for a in range(12) for b in range(a)]
    pd.DataFrame(pairs, columns=["source", "target"]).to_csv(tmp_path / "edges.csv", index=False)
    (tmp_path / "labels.csv").write_text("id,label\n0,a\n1,a\n12,b\n13,b\n")
    data = {name: str(tmp_path / f"{name}.csv") for name in ("edges", "labels")}
    task(tmp_path / "run", data=data)
    with in_process(tmp_path / "run") as client:
        assert "cannot read new rows" in ask(client, [{"id": 3}], 422)
        assert client.get("/openapi.json").status_code == 200


def test_the_description_has_the_models_columns_and_follows_a_reload(run, tmp_path):
    def described(client):
        post = client.get("/openapi.json").json()["paths"]["/predict"]["post"]
        parts = (post["requestBody"], "rows"), (post["responses"]["200"], "predictions")
        return [
            part["content"]["application/json"]["schema"]["properties"][name]["items"]
            for part, name in parts
        ]

    shutil.copytree(run / "model", tmp_path / "stored")
    with ExitStack() as stack:
        client = stack.enter_context(in_process(tmp_path / "stored"))
        row, prediction = described(client)
        assert set(row["properties"]) == set(ORDER) == {"order", *row["required"]}
        assert set(row["properties"]["shop"]["examples"]) == {"north", "south", "east"}
        assert list(prediction["properties"]) == list(before := ask(client, [ORDER])[0])
        assert prediction["properties"]["accept"] == {"type": "boolean"}

        (tmp_path / "stored/index.json").write_text("damaged")
        with pytest.raises(Exception, match=r"index\.json"):
            client.held.reload()
        assert ask(client, [ORDER]) == [before]

        shutil.rmtree(tmp_path / "stored")
        X, y, _ = clusters([20] * 3)
        saved(MDRLClassifier(**QUICK).fit(X, y), tmp_path)
        client.held.reload()
        row, prediction = described(client)
        assert row["required"] == ["features"]
        assert prediction["properties"]["label"] == {"type": "integer"}
        assert ask(client, [{"features": X[y == 2][0].tolist()}])[0]["label"] == 2
