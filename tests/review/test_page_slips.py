"""review.html saves what was meant, whatever slips are made on the way: on a desk and a phone."""

import json

import numpy as np
import pytest

from mdrl_scale.config import DataSettings
from mdrl_scale.load import load_dataset
from mdrl_scale.review.questions import Question
from mdrl_scale.runtime.job import Job
from tests.support.browser import Labeller
from tests.support.review_page import labels_read, of_texts, written

BANKING = ["card_arrival", "top_up", "top_up_failed", "transfer"]


@pytest.fixture(scope="module", params=[1280, 390])
def window(browser, request):
    window = Labeller(browser, request.param)
    yield window
    window.context.close()


@pytest.fixture
def tab(window):
    """One window serves all tests of a width, since opening one takes longer than most do."""
    yield window
    faults, window.faults[:] = [*window.faults, *window.spills()], []
    window.page.evaluate("localStorage.clear()")
    assert not faults


def asked(rows, **more):
    return [Question(row, "label_next", **more) for row in rows]


def of_tags(folder, questions):
    """The keys 1, 2 and 3 are art, law and sea. Rows 3 to 8 have no label."""
    cells = ["art;law", "sea", "[]", *[None] * 6]
    return written(folder, questions, {"target": "multilabel"}, x=np.arange(9) / 2, label=cells)


def of_numbers(folder, questions):
    """Rows 0 to 10 have the values 10 to 20, and the next five have none."""
    cells = [*np.arange(10.0, 21), *[None] * 5]
    written(folder, questions, {"target": "regression"}, x=np.arange(16) / 2, label=cells)


def test_yes_and_no_are_classes_and_never_replies_to_the_question(tab, tmp_path):
    questions = [Question(row, "suspect_label", current=row % 2) for row in range(3)]
    columns = {"x": [0.5, 1.5, 2.5, 3.5], "Churn": ["No", "Yes", "No", "Yes"]}
    settings = written(tmp_path, questions, {"label": "Churn"}, **columns)
    assert tab.open(tmp_path).text("#title") == "Churn Which class is this?"
    assert tab.text("#why").startswith("It was given No.")
    assert tab.texts("#choices .choice > span") == ["Keep No", "Change to Yes"]
    tab.click("#choices :text('Keep')")
    tab.click("#choices :text('Change to')")
    tab.press("Enter")
    assert labels_read(settings, tab.save()) == ["No", "No", "No", "Yes"]


def test_a_typo_makes_no_class_however_often_enter_is_pressed(tab, tmp_path):
    of_texts(tmp_path, asked(range(4, 9)), BANKING)
    tab.open(tmp_path).enter("Top-up")
    slips = {"tarnsfer": ["transfer"], "card arival": ["card_arrival"], "top": BANKING[1:3]}
    for typo, offered in (slips | {"transfer7": ["transfer"], "7": []}).items():
        tab.enter(typo)
        tab.press("Enter")
        assert tab.texts("#matches bdi") == offered and tab.text("#count") == "1 of 5 answered"
        tab.press("Escape")
    tab.press("7", "Enter", "4")
    tab.enter("topup")
    tab.click("#matches .choice >> nth=0")
    tab.enter("top—up", "Shift+Enter")
    tab.enter("refund")
    tab.click("#confirm button", twice=True)
    assert tab.saved_labels() == ["top_up", "transfer", "top_up", "top_up", "refund"]


@pytest.mark.parametrize(
    "classes, keys, expected",
    [
        ([2, 10, 12], ["1", "Enter", "2", "Enter"], "12"),
        (["1 star", "0 stars", "unknown"], ["1"], "1 star"),
    ],
)
def test_a_digit_never_picks_another_number(classes, keys, expected, tab, tmp_path):
    of_texts(tmp_path, asked([4, 5]), classes)
    tab.open(tmp_path).press(*keys)
    assert tab.saved_labels() == [expected, ""]


def test_no_key_answers_a_row_that_was_not_read(tab, tmp_path):
    suspects = [Question(row, "suspect_label", current=row) for row in range(4)]
    of_texts(tmp_path, [*asked([4]), *suspects], BANKING)
    tab.open(tmp_path).press("4")
    tab.press("3", "Enter", after=100)
    assert tab.saved_labels() == ["transfer", "", "", "", ""]
    tab.click("#title")
    tab.hold("Enter")
    tab.hold("4")
    tab.press("Enter")
    tab.press("Enter", after=500)
    assert tab.saved_labels() == ["transfer", "card_arrival", "transfer", "top_up_failed", ""]


def test_a_double_click_acts_once(tab, tmp_path):
    of_texts(tmp_path, asked(range(4, 10), examples=[(3, 3)]), BANKING)
    tab.open(tmp_path)
    for button in (
        "#choices .choice >> nth=1",
        "#skip",
        "#examples .label",
        "#choices :text('card')",
    ):
        tab.click(button, twice=True)
    tab.click("#undo", twice=True)
    tab.press("Enter", "3")  # the button that was clicked has not kept the focus
    assert tab.saved_labels() == ["top_up", "", "transfer", "top_up_failed", "", ""]


def test_undo_takes_back_a_tick_before_it_takes_back_a_row(tab, tmp_path):
    of_tags(tmp_path, asked(range(3, 7)))
    tab.open(tmp_path).press("1", "Enter", "2", "3", "Control+z", "Enter")
    tab.press("1", "2", "3", "Enter", "ArrowLeft")
    tab.page.reload()
    tab.click("#undo", twice=True)
    tab.enter("a tpyo")
    tab.click("#choices .ready")
    tab.click("#undo")
    tab.press("Control+Shift+z", "Enter", "3")
    assert tab.saved_labels() == ["art", "law", "art;law", ""]
    assert "without what you began on row 4" in tab.text("#status")


def test_a_neighbours_labels_join_the_ticks(tab, tmp_path):
    of_tags(tmp_path, asked(range(3, 6), examples=[(0, "art;law"), (2, "[]")]))
    tab.open(tmp_path).click("#choices .choice >> nth=2", twice=True)
    tab.press("1")
    tab.click("#examples .label >> nth=0", twice=True)
    tab.click("#examples .label >> nth=1")
    tab.click("#choices .ready", twice=True)
    assert tab.saved_labels() == ["sea;art;law", "", ""]


def test_a_second_enter_ends_no_row_of_tags_and_makes_no_tag(tab, tmp_path):
    of_tags(tmp_path, [*asked(range(3, 6)), Question(1, "suspect_label", current="sea")])
    tab.open(tmp_path).press("1", "Enter", "Enter", "Enter")
    tab.enter("lwa")
    tab.press("Enter", "ArrowDown", "Enter")
    tab.hold("Enter")
    tab.press("Shift+Enter")
    tab.press("Enter", after=300)
    assert tab.saved_labels() == ["art", "law", "[]", ""]


def test_a_number_far_from_the_labels_is_confirmed(tab, tmp_path):
    questions = asked(range(11, 14), examples=[(2, "12")])
    of_numbers(tmp_path, [*questions, Question(3, "suspect_label", current="13")])
    tab.open(tmp_path).enter("125")
    tab.press("Enter")
    assert "from 10 to 20" in tab.text("#matches")
    tab.click("#undo")
    tab.enter("12.5")
    tab.enter("-40")
    tab.click("#confirm button", twice=True)
    tab.click("#examples .label")
    tab.page.keyboard.type(".25\n\n")
    assert tab.saved_labels() == ["12.5", "-40", "12.25", ""]


def test_answers_that_the_first_release_kept_in_the_browser_go_on(tab, tmp_path):
    of_tags(tmp_path, asked(range(3, 7)))
    steps = [[0, "art;new"], [1, None], [2, "[]"]]
    stored = {"steps": steps, "at": 3, "saves": 0, "savedAs": ""}
    key = json.loads(tab.open(tmp_path).page.text_content("#data"))["key"]
    pair = [f"mdrl-scale review {key}", json.dumps(stored)]
    tab.page.evaluate("(pair) => localStorage.setItem(...pair)", pair)
    tab.page.reload()
    tab.press("ArrowLeft", "4", "Enter")
    assert tab.saved_labels() == ["art;new", "", "new", ""]


def test_the_most_telling_columns_are_in_view(tab, tmp_path):
    columns = {f"column_{n}": np.arange(6) / 7 + n for n in range(70)}
    questions = asked([5], examples=[(row, row % 2) for row in range(4)])
    telling = ["column_69", "column_30", "column_2"]
    written(tmp_path, questions, telling=telling, **columns, label=[*"abab", None, None])
    tab.open(tmp_path)
    assert tab.texts("dt")[:4] == tab.texts("th[scope=row]")[:4] == [*telling, "column_0"]
    on_top = """(cell) => {
      const box = cell.getBoundingClientRect();
      return document.elementFromPoint(box.x + 2, box.bottom - 2) === cell;
    }"""
    assert all(tab.page.locator("dd").nth(n).evaluate(on_top) for n in (0, 2, 18))
    assert (tmp_path / "review.csv").read_text().split(",")[9] == "column_0"


def test_tags_with_marks_in_them_come_back_as_ticked(tab, tmp_path):
    settings = of_tags(tmp_path, asked(range(3, 7)))
    rows = [["a#b"], ["(x)", "set(y)"], ["two words", "1.10"], ["0", "1"]]
    tab.open(tmp_path)
    for tags in rows:
        for tag in tags:
            tab.enter(tag, "Shift+Enter")
        tab.press("Enter")
    data = load_dataset(DataSettings(**settings, labels=str(tab.save())), Job())
    assert [set(data.labels.target.classes[line == 1]) for line in data.labels.values[3:7]] == list(
        map(set, rows)
    )
