"""review.html, in a real browser."""

import json
import re
import shlex

import numpy as np
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from mdrl_scale.config import DataSettings
from mdrl_scale.load import load_dataset
from mdrl_scale.review.files import Review
from mdrl_scale.review.questions import Question
from mdrl_scale.runtime.job import Job
from tests.support.browser import Labeller, rows_of
from tests.support.content import encoded, picture, write_table
from tests.support.labelling import clusters, predictions, saved, task
from tests.support.review_page import MANY, hinted, labels_read, of_texts, written
from tests.support.targets import table_of

HOSTILE = [
    "</script><script>document.title = 'run'</script><!--",
    "<img src=x onerror=\"document.title = 'run'\"> {{ 7 * 7 }} &amp;",
    "שלום עולם \u202e\x00\x1b[31m\u2028",
    "W" * 3000,
]


@pytest.fixture
def tab(browser):
    tab = Labeller(browser)
    yield tab
    tab.context.close()
    assert not tab.faults


def test_ten_rows_labelled_on_the_page_come_back_as_given(tab, tmp_path, monkeypatch):
    X, y, truth = clusters(apart=2.5)
    folder = tmp_path / "Ann's, rows"
    folder.mkdir()
    data = saved(folder, path=X, labels=y)
    task(tmp_path / "first", data=data)
    rows = [int(row["id"]) for row in rows_of(tmp_path / "first/review.csv")[:10]]
    tab.open(tmp_path / "first")
    for row in rows:
        assert tab.text("#place bdi") == str(row)
        assert tab.texts("dd") == list(map(str, X[row]))
        tab.press(str(truth[row]))
    monkeypatch.chdir(tab.save().parent)
    (setting,) = OverridesParser.create().parse_overrides(shlex.split(tab.text("#setting")))
    assert setting.key_or_group == "data.labels"
    task(tmp_path / "next", data=data | {"labels": setting.value()})
    found = predictions(tmp_path / "next")
    assert set(np.flatnonzero(found["source"] == "given")) == {*rows, *np.flatnonzero(y >= 0)}
    assert found["label"][rows].tolist() == truth[rows].tolist()


def test_the_first_labels_need_no_classes(tab, tmp_path):
    data = saved(tmp_path, path=clusters()[0])
    task(tmp_path, task="suggest", data=data, review={"rows": 4})
    tab.open(tmp_path)
    tab.enter("cat", "Shift+Enter")
    tab.enter("dog", "Shift+Enter")
    tab.press("1")
    tab.page.keyboard.type("CAT \n")
    assert tab.text("#end-title") == "That was the last row"
    assert tab.saved_labels() == ["cat", "dog", "cat", "cat"]


def test_keys_search_a_new_class_skip_and_undo(tab, tmp_path):
    of_texts(tmp_path, [hinted(row) for row in range(77, 85)])
    tab.open(tmp_path)
    assert tab.texts("#choices bdi") == [MANY[code] for code in (4, 2, 60, 0, 1)]
    assert tab.texts("#examples .text")[2] == "the text of row 60"
    assert tab.texts("#examples .label")[2] == MANY[60]
    tab.press("3", "ArrowRight", "1", "ArrowLeft")
    assert tab.text("#content") == "the text of row 79"
    tab.page.keyboard.type("Loan 2")
    assert tab.texts("#matches bdi")[:2] == [MANY[59], MANY[60]]
    tab.press("ArrowDown", "ArrowDown", "ArrowDown", "Enter")
    tab.enter("a tpyo", "Shift+Enter")
    tab.press("Control+z")
    tab.enter("loan", "Shift+Enter")
    assert tab.texts("#choices bdi")[5:] == ["loan"]
    tab.press("6", "x", "Escape")
    tab.click("#choices .choice >> nth=1", twice=True)
    tab.click("#examples .label >> nth=3")
    expected = [MANY[60], "", MANY[61], "loan", "loan", MANY[2], MANY[0], ""]
    assert tab.saved_labels() == expected
    tab.page.click("summary")
    tab.click("#answers .choice >> nth=0")
    tab.press("2")
    assert tab.saved_labels() == [MANY[2], *expected[1:]]
    assert re.fullmatch(r"data.labels=answers-\w{6}-2.csv", tab.text("#setting"))


def test_progress_outlasts_a_reload_but_not_the_pass(tab, tmp_path):
    of_texts(tmp_path, [hinted(row) for row in (77, 78, 79)])
    tab.open(tmp_path).press("1")
    tab.enter("new", "Shift+Enter")
    tab.page.reload()
    assert tab.text("#content") == "the text of row 79"
    first = tab.save()
    tab.press("ArrowLeft")
    assert tab.saved_labels() == [MANY[4], "", ""]
    assert tab.page.is_hidden("#no-storage")
    of_texts(tmp_path, [hinted(row) for row in (77, 78, 80)])
    assert tab.open(tmp_path).text("#count") == "0 of 3 answered"
    tab.press("1")
    assert tab.save().name != first.name


def test_it_works_without_storage_and_says_so(tab, tmp_path):
    of_texts(tmp_path, [hinted(77), hinted(78)])
    tab.page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw 1 }})")
    tab.open(tmp_path).press("1")
    assert tab.page.is_visible("#no-storage")
    assert tab.saved_labels() == [MANY[4], ""]


def test_enter_confirms_a_suspect_and_repeats_the_answer_of_a_group(tab, tmp_path):
    groups = [hinted(77 + n, "unknown_group", group=group) for n, group in enumerate((1, 2, 1))]
    of_texts(tmp_path, [*groups, hinted(9, "suspect_label", current=9), hinted(80)])
    tab.open(tmp_path).enter("hotel", "Shift+Enter")
    tab.press("Enter")
    assert tab.text("#why").startswith("Group 2")
    tab.enter("taxi", "Shift+Enter")
    tab.press("Enter", "Enter", "Enter")
    assert tab.saved_labels() == ["hotel", "taxi", "hotel", MANY[9], ""]


@pytest.mark.parametrize("classes", [MANY, ["ant", "bee", "cat"]], ids=["many", "few"])
def test_an_audit_row_has_no_hint(classes, tab, tmp_path):
    row = len(classes)
    of_texts(tmp_path, [hinted(row, "audit", (2, 1), current=2, confidence=0.9)], classes)
    source = json.loads(tab.open(tmp_path).page.text_content("#data"))
    bare = {"id": str(row), "cell": str(row), "row": row, "reason": "audit"}
    assert source["questions"] == [bare | {"likeliest": [], "examples": []}]
    assert list(source["rows"]) == [str(row)]
    assert tab.texts("#answer .choice bdi") == classes and "%" not in tab.text("main")
    assert len(tab.texts("#choices kbd")) == (3 if len(classes) == 3 else 0)
    assert tab.page.is_hidden("#near")
    tab.press("Enter", "ArrowRight")
    assert "biases the estimate" in tab.text("#status")


def test_users_text_stays_text(tab, tmp_path):
    questions = [hinted(row, codes=(0, 1, 2, 3)) for row in range(4)]
    columns = {"body": HOSTILE, "label": HOSTILE, "key": HOSTILE, HOSTILE[0]: HOSTILE}
    written(tmp_path, questions, {"id": "key", "text": "body"}, **columns)
    tab.page.set_viewport_size({"width": 375, "height": 800})
    tab.open(tmp_path).page.evaluate("document.querySelector('details').open = true")
    shown = [*HOSTILE[:2], r"שלום עולם \u202e\x00\x1b[31m\u2028", HOSTILE[3]]
    for text in shown:
        assert tab.texts("#content > .text") == [text] and not tab.spills()
        tab.enter(HOSTILE[1] + "!", "Shift+Enter")
    assert tab.page.title() == "Review" and not tab.spills()
    assert tab.page.locator("script, img").count() == 2
    assert len(rows_of(tab.save())) == 4


@pytest.mark.parametrize(
    "ids, classes, encoding",
    [
        (["007", "=1+1", 'a "b", c;d', "x\ny"], ["=SUM(1)", "'=a", 'say "no", or;', "女"], "gbk"),
        ([5_480_000_000_000_011 + n for n in range(4)], [-2, 10, 200, 3000], None),
        ([0.5, 1.0, 2.0, 1e20], np.array([0.1, 1], np.float32), None),
        (["1E5", "3-4", "true", "'007"], [False, True], None),
    ],
)
def test_ids_and_labels_are_written_as_in_the_table(ids, classes, encoding, tab, tmp_path):
    codes = [(row + 1) % len(classes) for row in range(4)]
    questions = [Question(row, "suspect_label", current=code) for row, code in enumerate(codes)]
    questions.reverse()
    label = np.resize(classes, 4)
    settings = {"id": "key", "encoding": encoding}
    settings = written(tmp_path, questions, settings, key=ids, x=[0.5, 1, 3, 2], label=label)
    tab.open(tmp_path).press(*["Enter"] * 4)
    answers = tab.save()
    assert answers.read_bytes().startswith(
        b"\xef\xbb\xbf" * bool(encoding) + b"id,reason,label,draw\n"
    )
    assert [list(row.values()) for row in rows_of(answers)] == [
        [row["id"], row["reason"], row["current"], ""] for row in rows_of(tmp_path / "review.csv")
    ]
    assert labels_read(settings, answers) == np.unique(label)[codes].tolist()


def test_a_new_class_is_escaped_and_reads_back_as_typed(tab, tmp_path):
    names = ["=1+1", "'@a", "-5", "- x", 'a "b", c', "＋女", "__proto__"]
    settings = of_texts(tmp_path, [Question(2 + n, "audit") for n in range(7)], ["a", "b"])
    tab.open(tmp_path)
    for name in names:
        tab.enter(name, "Shift+Enter")
    assert tab.saved_labels()[:6] == ["'=1+1", "''@a", "-5", "'- x", 'a "b", c', "'＋女"]
    assert labels_read(settings, tab.save())[2:9] == names


@pytest.mark.parametrize("kind", ["text", "image", "table"])
def test_nothing_spills_with_77_classes_wide_or_narrow(kind, tab, tmp_path):
    images = [encoded(picture("red", n).resize((900, 300))) for n in range(7)]
    columns = {
        "text": {"body": [f"text {n} " + "and so on " * 90 for n in range(158)]},
        "image": {"photo": [b"damaged" if n == 79 else images[n % 7] for n in range(158)]},
        "table": {f"a_long_name_of_column_{n}": np.arange(158) / 7 + n for n in range(60)},
    }[kind]
    questions = [hinted(77, "unknown_group", group=1), hinted(80), hinted(4, "suspect_label")]
    written(
        tmp_path, [*questions, Question(79, "audit")], **columns, label=MANY + [None] * 4 + MANY
    )
    tab.open(tmp_path)
    if kind == "image":
        sizes = "[...document.images].map((image) => image.naturalWidth)"
        assert tab.page.evaluate(sizes) == [384, 384, 128, 128, 128]
        assert (tmp_path / "review.html").read_text().count('"/9j/') == 6
    for _ in range(5):
        for width in (375, 1280):
            tab.page.set_viewport_size({"width": width, "height": 800})
            assert not tab.spills()
        if tab.page.is_visible("#question"):
            tab.enter("loan", "Shift+Enter")
    tab.save()
    tab.page.set_viewport_size({"width": 375, "height": 800})
    assert not tab.spills()


def test_the_demo_shows_its_digits_and_no_questions_make_a_plain_page(tab, tmp_path):
    data = load_dataset(DataSettings(), Job())
    Review.of([Question(3, "audit")], data, DataSettings(), Job()).write(tmp_path, Job())
    assert tab.open(tmp_path).page.locator("#content img").count() == 1
    Review.of([], data, DataSettings(), Job()).write(tmp_path, Job())
    assert tab.open(tmp_path).text("#end-title") == "There is nothing to review"


def read_back(data, answers):
    return load_dataset(DataSettings(**data, labels=str(answers)), Job())


def test_several_labels_are_ticked_and_come_back_as_given(tab, tmp_path):
    data = table_of(tmp_path / "t.parquet", "multilabel")[0]
    task(tmp_path, data=data, review={"rows": 4, "audit": 0})
    rows = [int(row["id"]) for row in rows_of(tmp_path / "review.csv")[:4]]
    tab.open(tmp_path)
    assert tab.text("#title") == "label Which labels apply?"
    for name in "sea", "art", "law", "art":  # the second tick takes the first back
        tab.enter(name)
    assert sorted(tab.texts("#choices [aria-pressed=true] bdi")) == ["law", "sea"]
    tab.press("Enter", "Shift+Enter", "ArrowRight")
    tab.enter("new; <b>odd</b>", "Shift+Enter")
    tab.enter("art")
    tab.press("Enter")
    found = read_back(data, tab.save())
    assert found.labels.target.classes.tolist() == ["art", "law", "new; <b>odd</b>", "sea"]
    assert found.labels.values[rows].tolist() == [[0, 1, 0, 1], [0] * 4, [-1] * 4, [1, 0, 1, 0]]
    assert not tab.spills()


def test_confirming_a_partly_known_row_leaves_the_rest_unknown_wherever_it_moves(tab, tmp_path):
    columns = {"x": [0.5, 1.5, 2.5, 3.5], "a": [1, 0, 1, 0], "b": [None, None, None, 1]}
    questions = [
        Question(row, "suspect_label", current=current, examples=[(2, "a")])
        for row, current in enumerate(["a", "[]", "a"])
    ]
    data = written(tmp_path, questions, {"label": ["a", "b"], "target": "multilabel"}, **columns)
    assert "Not known: b." in tab.open(tmp_path).text("#why")
    assert "a (not known: b)" in tab.text("#examples")
    tab.press("Enter", "Enter", "1", "Shift+Enter")
    write_table(tmp_path / "t.parquet", **{name: cells[::-1] for name, cells in columns.items()})
    assert read_back(data, tab.save()).labels.values[::-1].tolist() == [
        [1, -1],
        [0, -1],
        [0, 0],
        [0, 1],
    ]


def test_numbers_are_typed_and_come_back_as_given(tab, tmp_path):
    data = table_of(tmp_path / "t.parquet", "regression")[0]
    task(tmp_path, data=data, review={"rows": 4, "audit": 0})
    rows = [int(row["id"]) for row in rows_of(tmp_path / "review.csv")[:4]]
    tab.open(tmp_path)
    tab.page.keyboard.type("1,5\n")
    assert "Type a number" in tab.text("#matches") and tab.text("#place bdi") == str(rows[0])
    tab.press("Escape")
    tab.page.keyboard.type("52.5\n")
    for far in "-3", "0", "1e3":
        tab.enter(far, "Shift+Enter")
    assert read_back(data, tab.save()).labels.values[rows].tolist() == [52.5, -3, 0, 1000]
