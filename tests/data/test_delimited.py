import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.read import read_table
from mdrl_scale.data.formats import chunks, limits
from tests.support.tables import labels_of, load, refusal, same, write

CLEAN = "id,size,price,kind\n007,1.5,1200,café\n08,-2.25,30,\n9,0.125,4500000,oak\n"
VALUES = [[1.5, 1200], [-2.25, 30], [0.125, 4_500_000]]
LINES = CLEAN.splitlines()
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")

MESSY = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS,
    "semicolons and points": CLEAN.replace(",", ";"),
    "thousands": CLEAN.replace("1200", '"1,200"').replace("4500000", '"4,500,000"'),
    "thousands points": SEMICOLONS.replace("1200", "1.200").replace("4500000", "4.500.000"),
    "thousands spaces": SEMICOLONS.replace("1200", "1\u00a0200").replace("4500000", "4 500 000"),
    "currency": CLEAN.replace("1200", '"$1,200.00"').replace(",30", ",30 €"),
    "percent": CLEAN.replace("1.5", "150%").replace("-2.25", "-225 %"),
    "accounting minus": CLEAN.replace("-2.25", "($2.25)"),
    "typeset minus": CLEAN.replace("-", "−"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Trees, 2024\n\n" + CLEAN,
    "padded title": "Trees,,,\nExported by,Ann,,\n,,,\n" + CLEAN,
    "comments": "# made by, a program, of, ours, today\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": "\n" + "\n\n,,,\n  \n".join(LINES) + "\n,,,\n",
    "padded empty rows": CLEAN + ",,,\n,,,\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": LINES[0] + "\n" + ",\n".join(LINES[1:]) + ",\n",
    "one trailing separator": CLEAN.replace("oak", "oak,"),
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(LINES)),
    "R row names": "".join(f"{f'{n},' if n else ''}{line}\n" for n, line in enumerate(LINES)),
    "header case": CLEAN.replace(LINES[0], " ID ,Size, price , KIND"),
    "spaces after commas": CLEAN.replace(",", ", ").replace("oak", '"oak"'),
    "total row": CLEAN + "Total,-0.625,4501230,\n",
    "repeated header": "\n".join([*LINES[:2], LINES[0], *LINES[2:]]),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in LINES),
}


@pytest.mark.parametrize("name", MESSY)
def test_a_messy_file_reads_as_the_clean_one(tmp_path, name):
    dataset = load(write(tmp_path / "rows.csv", MESSY[name]), label="kind", id="id")
    same(dataset.features, VALUES)
    assert labels_of(dataset) == ["café", None, "oak"]
    assert dataset.ids.to_pylist() == ["007", "08", "9"]
    assert dataset.from_text
    assert dataset.key == load(write(tmp_path / "clean.csv", CLEAN), label="kind", id="id").key


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1.5,2\n3,4\n5,9\n", ["column_1", "column_2"]),
        (" 1.5  2\n3 4\n5   9 \n", ["column_1", "column_2"]),
        ("# a,b\n1.5,2\n3,4\n5,9\n", ["a", "b"]),
        ("2019,2020,2021\n1.5,2,\n3,4,\n5,9,\n", ["2019", "2020"]),
        ('v\n"[1.5, 2]"\n"[ 3.  4.]"\n"[5,9]"\n', ["v[0]", "v[1]"]),
        ("a,a\n1.5,2\n3,4\n5,9\n", ["a", "a_2"]),
        (",0,1\n0,1.5,2\n1,3,4\n2,5,9\n", ["0", "1"]),
        ("0,1,2\n1.5,2,\n3,4,\n5,9,\n", ["0", "1"]),
    ],
)
def test_files_with_no_header_or_an_odd_one(tmp_path, text, names):
    dataset = load(write(tmp_path / "rows.txt", text))
    same(dataset.features, [[1.5, 2], [3, 4], [5, 9]])
    assert dataset.featuriser.feature_names == names


def test_a_file_of_words_with_no_header_keeps_its_first_row(tmp_path):
    dataset = load(write(tmp_path / "rows.csv", "red,small\nblue,small\nred,big\n"))
    same(dataset.features, [[0, 1, 0, 1], [1, 0, 0, 1], [0, 1, 1, 0]])
    assert "Found no header" in dataset.notes[0]


def test_settings_override_each_guess(tmp_path):
    text = "a:b\n400:500\n1,5:犬\n2:猫\n3,25:犬\n".encode("shift_jis")
    path = write(tmp_path / "rows.csv", text)
    dataset = load(path, label="500", delimiter=":", header=2, encoding="shift_jis")
    same(dataset.features, [[1.5], [2], [3.25]])
    assert labels_of(dataset) == ["犬", "猫", "犬"]


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_a_number_that_reads_two_ways_is_refused_until_settled(tmp_path, cell):
    path = write(tmp_path / "rows.csv", f"a;b\n987;1\n{cell};2\n")
    assert f"line 3, column 'a': '{cell}'" in refusal(path)
    assert "data.decimal" in refusal(path)
    for decimal, mark in (("point", "."), ("comma", ",")):
        expected = 1.234 if mark in cell else 1234
        same(load(path, decimal=decimal).features, [[987, 1], [expected, 2]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n\n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2,3\n\n4,5\n6,7,8\n", "line 4: the row has 2 cells"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8\n", "line 3: the row has 4 cells"),
        ("a,b,c\n1,2\n4,5,6\n6,7,8\n", "line 2: the row has 2 cells"),
        ("a,b,c\n1,2,3\n4,5,6\n7", "line 4: the row has 1 cells"),
        ('a,b\n1,"x"\n2,"y"\n3,"z\n4,w\n', "line 4: a quote is never closed"),
        ('a,b\n1,x\n2,"y\n3,z\n4,"w\n5,x\n', "line 3: a quote is never closed"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: the row has 3 cells"),
        ("a,b\n1,2\n\n3,inf\n", "line 4, column 'b': the value is infinite"),
        ("a,b\n1,2\n3,-1e300\n", "line 3, column 'b': the value is infinite"),
        ("a,b\n1,2\n3,4\n5,six\n", "line 4, column 'b': 'six' is not a number"),
        (gzip.compress(CLEAN.encode())[:-12], "truncated"),
        (CLEAN.encode("utf-16")[:-1], "truncated"),
        (bytes(range(256)), "is not text"),
    ],
)
def test_bad_files_are_refused_with_their_place(tmp_path, content, message):
    path = write(tmp_path / "rows.csv", content)
    assert message in refusal(path)
    assert path in refusal(path)


def test_mess_and_faults_far_into_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 256)
    body = "a;b;c\n" + "".join(f"{n % 7};{n % 5};\n" for n in range(200))
    dataset = load(write(tmp_path / "rows.csv", body + "1.234,5;n/a;2,5\n;;\n1;3;4\n"))
    assert dataset.features.shape == (202, 3)
    same(dataset.features[-2:], [[1234.5, 403 / 201, 2.5], [1, 3, 4]])
    assert "line 202, column 'a'" in refusal(write(tmp_path / "a.csv", body + "1,234;1;\n"))
    assert "line 203, column 'b'" in refusal(write(tmp_path / "b.csv", body + "\n1;x;\n"))
    assert "line 202: the row has 2" in refusal(write(tmp_path / "c.csv", body + "1;2\n1;2;\n"))


def test_limits(tmp_path, monkeypatch):
    wide = ",".join(["1"] * (limits.MOST_COLUMNS + 1)) + "\n"
    assert "limit is 100,000" in refusal(write(tmp_path / "wide.csv", wide))
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED", 1 << 20)
    packed = gzip.compress(b"a,b\n" + b"0,0\n" * (1 << 20))
    assert "500 times its size" in refusal(write(tmp_path / "rows.csv.gz", packed))
    monkeypatch.setattr(limits, "LONGEST_LINE", 1 << 20)
    assert "line of over 1 MB" in refusal(write(tmp_path / "line.csv", "x" * (1 << 21)))


def test_read_table_types_only_plain_numbers(tmp_path):
    table = read_table(write(tmp_path / "rows.csv", CLEAN))
    assert table.to_pydict() == {
        "id": ["007", "08", "9"],
        "size": [1.5, -2.25, 0.125],
        "price": [1200, 30, 4_500_000],
        "kind": ["café", None, "oak"],
    }


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    values=st.lists(st.tuples(*[st.integers(-(10**6), 10**6)] * 2), min_size=2, max_size=30),
    name=st.text("aé€ ,;\t|\"'\n", max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    comma=st.booleans(),
    grouped=st.booleans(),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.booleans(),
    trailing=st.booleans(),
    packed=st.booleans(),
    chunk=st.sampled_from([200, 1 << 20]),
)
def test_any_dialect_reads_back_the_same(
    tmp_path_factory,
    values,
    name,
    delimiter,
    comma,
    grouped,
    quoting,
    ending,
    encoding,
    title,
    trailing,
    packed,
    chunk,
):
    numbers = np.array([(1, 2), (3, 5), *values]) / 100
    labels = [("x", f"a{name}z", "")[row % 3] for row in range(len(numbers))]

    def spelled(number):
        text = f"{number:,.2f}" if grouped else f"{number:.2f}"
        return text.translate(str.maketrans(".,", ",.")) if comma else text

    rows = [["Our rows"], []] * title + [["p", "label", "q"] + [""] * trailing]
    for (p, q), label in zip(numbers, labels, strict=True):
        rows.append([spelled(p), label, spelled(q)] + [""] * trailing)
    lines = []
    for row in rows:
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter, quoting=quoting).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n") + ending)
    data = "".join(lines).encode(encoding)
    path = write(
        tmp_path_factory.getbasetemp() / "any.csv", gzip.compress(data) if packed else data
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_BYTES", chunk)
        dataset = load(path, label="label")
    same(dataset.features, numbers)
    assert labels_of(dataset) == [label or None for label in labels]
