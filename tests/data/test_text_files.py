import codecs
import gzip
import json

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from mdrl_scale.data.formats import chunks, limits
from tests.support.tables import labels_of, load, refusal, same, write

ASCII_ROWS = "x,kind\n" + "1.5,oak\n2.5,elm\n" * 50


def rows_with(*labels):
    return "x,kind\n1.5,oak\n" + "".join(f"2.5,{label}\n" for label in labels)


@pytest.mark.parametrize("word", ["é", "€", "café", "Müller", "5 °C", "œ"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_a_tiny_file_needs_no_named_encoding(tmp_path, encoding, word):
    dataset = load(write(tmp_path / "t.csv", rows_with(word).encode(encoding)), label="kind")
    assert labels_of(dataset) == ["oak", word]
    assert dataset.featuriser.feature_names == ["x"]
    assert any("Windows-1252" in note for note in dataset.notes) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("size", [64, len(ASCII_ROWS) + len("3,caf") + 1])
def test_the_first_accent_may_come_late_or_end_a_chunk(tmp_path, monkeypatch, encoding, size):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", size)
    path = write(tmp_path / "t.csv", (ASCII_ROWS + "3,café\n" + "4,€\n" * 50).encode(encoding))
    assert labels_of(load(path, label="kind"))[99:] == ["elm", "café", *["€"] * 50]


@pytest.mark.parametrize(
    ("written", "named", "words"),
    [
        ("gbk", "gbk", ["女", "模"]),  # these bytes are valid UTF-8 too
        ("cp1252", "windows-1252", ["Ã©"]),
        ("iso2022_jp", "iso2022_jp", ["犬"]),  # and these are ASCII
        ("utf-8-sig", "utf-8", ["é"]),
        ("utf-8-sig", "gbk", ["女"]),
        ("utf-16", "utf-16-le", ["é"]),
        ("utf-16-be", "UTF16", ["é"]),
        ("utf-32", "utf-32", ["é"]),
        ("cp037", "cp037", ["é"]),
    ],
)
def test_a_named_encoding_is_honoured(tmp_path, written, named, words):
    path = write(tmp_path / "t.csv", rows_with(*words).encode(written))
    dataset = load(path, label="kind", encoding=named)
    assert labels_of(dataset) == ["oak", *words]
    assert dataset.featuriser.feature_names == ["x"]
    assert not any("Windows" in note for note in dataset.notes)


def test_a_named_encoding_reaches_json_labels_and_edges(tmp_path):
    rows = '{"id": "女", "x": 1.5}\n{"id": "模", "x": 2}\n'
    dataset = load(
        write(tmp_path / "t.jsonl", rows.encode("gbk")),
        labels=write(tmp_path / "y.csv", "id,label\n女,模\n模,女\n".encode("gbk")),
        edges=write(tmp_path / "e.csv", "source,target\n女,模\n".encode("gbk")),
        id="id",
        encoding="gbk",
    )
    assert (dataset.ids.to_pylist(), labels_of(dataset)) == (["女", "模"], ["模", "女"])
    assert dataset.edges.nnz == 2


@pytest.mark.parametrize("size", [64, 1 << 20])
@pytest.mark.parametrize(
    ("content", "named"),
    [
        (ASCII_ROWS.encode() + b"3,caf\xe9\n4,oak\n", "utf-8"),
        (codecs.BOM_UTF8 + ASCII_ROWS.encode() + b"3,caf\xe9\n4,oak\n", "utf-8"),
        (codecs.BOM_UTF8 + ASCII_ROWS.encode() + b"3,caf\xe9\n4,oak\n", None),
        (ASCII_ROWS.encode() + b"3,\x81 \n4,oak\n", None),
        (ASCII_ROWS.replace("elm", "犬").encode("shift_jis") + b"3,\x81 \n", "shift_jis"),
        ((ASCII_ROWS + "3,\ud800x\n").encode("utf-16-be", "surrogatepass"), "utf-16-be"),
    ],
    ids=["named", "marked", "only marked", "guessed", "two-byte", "wide"],
)
def test_bytes_that_do_not_decode_are_refused_by_line(tmp_path, monkeypatch, content, named, size):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", size)
    path = write(tmp_path / "t.csv", content)
    message = refusal(path, encoding=named)
    assert f"{path}, line 102:" in message
    assert "data.encoding" in message


@pytest.mark.parametrize("line", [1, 2, 3, 1500])
@pytest.mark.parametrize("name", ["t.csv", "quoted.csv", "t.csv.gz", "t.jsonl"])
def test_a_long_cell_is_read_up_to_the_limit_and_then_refused_by_line(
    tmp_path, monkeypatch, name, line
):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1 << 17)
    monkeypatch.setattr(limits, "LONGEST_LINE", 1 << 20)

    def file(length):
        rows = [("a", "t"), *((f"{row % 7}.5", f"w{row % 3}") for row in range(2000))]
        rows[line - 1] = (rows[line - 1][0], "x" * length)
        form = '{},"{}"\n' if name == "quoted.csv" else "{},{}\n"
        lines = [
            json.dumps({"a": 1, "t": text}) + "\n" if "json" in name else form.format(a, text)
            for a, text in rows
        ]
        data = "".join(lines).encode()
        return write(tmp_path / name, gzip.compress(data) if "gz" in name else data)

    assert load(file(150_000)).features.shape[0] == 2000 + ("json" in name)
    assert f"{name}, line {line}: this is a line of over 1 MB" in refusal(file((1 << 20) + 9))


@pytest.mark.parametrize("name", ["t.arff", "t.csv", "t.data", "t"])
def test_arff_is_named(tmp_path, name):
    head = "% Trees, 2024\n\n@RELATION t\n@ATTRIBUTE a REAL\n@ATTRIBUTE k {x,y}\n@DATA\n"
    assert "ARFF format" in refusal(write(tmp_path / name, head + "1.5,x\n2,y\n"), label="k")


@pytest.mark.parametrize("name", ["t.svm", "t.txt", "t.csv", "t"])
@pytest.mark.parametrize(
    "options", [{}, {"query_id": np.arange(20), "comment": "Trees"}, {"multilabel": True}]
)
def test_svmlight_is_named(tmp_path, name, options):
    random = np.random.default_rng(0)
    X = random.normal(size=(20, 6)) * (random.random((20, 6)) < 0.4)
    y = random.integers(0, 2, (20, 3) if "multilabel" in options else 20)
    dump_svmlight_file(X, y, str(tmp_path / name), **options)
    assert "load_svmlight_file" in refusal(tmp_path / name)


def test_times_of_day_are_not_taken_for_svmlight(tmp_path):
    dataset = load(write(tmp_path / "t.txt", "1.5\t06:00\t12:00\n2\t12:00\t18:00\n"))
    same(dataset.features[-1:], [[2, 0.5, 0.75]])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_the_texts_and_classes_of_a_folder_are_decoded_as_a_table_is(tmp_path, encoding):
    def folder(name, encoding):
        for number, kind in enumerate(["café noir", "thé vert"] * 2):
            write(tmp_path / name / f"{number}.txt", f"Un {kind} à {number} €".encode(encoding))
            write(tmp_path / name / f"{number}.cls", kind.encode(encoding))
        return load(tmp_path / name, label="cls")

    clean, saved = folder("clean", "utf-8"), folder("saved", encoding)
    assert labels_of(saved) == ["café noir", "thé vert"] * 2
    assert saved.content[0].hashes.tolist() == clean.content[0].hashes.tolist()
    assert sum("Windows-1252" in note for note in saved.notes) == (encoding == "cp1252")


def test_a_guessed_code_page_is_named_for_label_and_graph_files(tmp_path):
    graph = 'graph [ node [ id 0 label "é" ] node [ id 1 label "b" ] edge [ source 0 target 1 ] ]'
    labels = write(tmp_path / "y.csv", "id,label\né,ä\nb,ö\n".encode("cp1252"))
    edges = write(tmp_path / "g.gml", graph.encode("cp1252"))
    rows = write(tmp_path / "t.csv", "id,x\né,1.5\nb,2\n")
    notes = " ".join(load(rows, id="id", labels=labels, edges=edges).notes)
    assert all(f"Read {path} as Windows-1252" in notes for path in (labels, edges))


def test_a_guessed_code_page_is_named_for_later_shards_edge_tables_and_the_truth(tmp_path):
    write(tmp_path / "rows/0.csv", "id,x\na,1.5\nb,2\n")
    files = {
        "rows/1.csv": "id,x\né,3\n",
        "edges.csv": "source,target\né,a\n",
        "truth.csv": "id,label\né,p\n",
    }
    shard, edges, truth = (write(tmp_path / n, text.encode("cp1252")) for n, text in files.items())
    labels = write(tmp_path / "y.csv", "id,label\na,p\nb,q\n")
    notes = load(tmp_path / "rows", id="id", labels=labels, edges=edges, truth=truth).notes
    for path in shard, edges, truth:
        assert sum(f"Read {path} as Windows-1252" in note for note in notes) == 1
