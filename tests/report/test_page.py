import re
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mdrl_scale.report import charts
from mdrl_scale.report.learning_curve import write_learning_curve
from mdrl_scale.report.outcome import Outcome, Picture
from mdrl_scale.report.page import write_page
from mdrl_scale.report.wording import WORDING
from tests.support.outcomes import full_outcome

LONG_NAMES = [f"products_of_the_long_catalogue_number_{n:04}" for n in range(1000)]


class Page(HTMLParser):
    def __init__(self, outcome, folder):
        super().__init__()
        self.path, self.tags, self.words = folder / "report.html", [], []
        write_page(self.path, outcome)
        self.feed(self.path.read_text(encoding="utf-8").split("</head>")[1].replace("<wbr>", ""))
        self.text = " ".join(" ".join(self.words).split())
        self.sections = [values["id"] for tag, values in self.tags if tag == "section"]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.words.append(data)


def test_page_leads_with_the_estimate_and_needs_no_other_file(tmp_path):
    page = Page(full_outcome(), tmp_path)
    order = "trust measures classes data spaces candidates graph training time"
    assert " ".join(page.sections) == order
    assert "Estimated accuracy 92.5% Likely between 87.1% and 96.3%" in page.text[:100]
    assert page.text.index("two parts. Raise graph.k.") < page.text.index("How the rows lie")
    assert "dog 20 4,321 90.0% 77.5%" in page.text
    assert "cat dog fox cat 18 2 dog 18 7 fox 2 18" in page.text
    assert "embed 40.0 s 1,250 MB" in page.text
    assert not re.search(r"src=|href=|url\(|@import|<script", page.path.read_text("utf-8"))


def test_users_text_stays_text(tmp_path):
    names = ["<i>a</i> & $x^$", '"><em x="', "{{ 7 * 7 }}\udce9"]
    outcome = full_outcome(names)
    outcome.metrics["warnings"] = [{"message": "<em>one</em>", "advice": "<em>two</em>"}]
    outcome.metrics["data"]["notes"] = ["<em>note</em>"]
    outcome.metrics["training"][0]["name"] = '"><em>'
    page = Page(outcome, tmp_path)
    assert "em" not in [tag for tag, _ in page.tags]
    for text in (*names[:2], r"{{ 7 * 7 }}\udce9", "<em>one</em> <em>two</em>", "<em>note</em>"):
        assert text in page.text


@pytest.mark.parametrize("blank", [None, float("nan")])
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_absent_metrics_are_left_out(blank, depth, tmp_path):
    def blanked(value, depth):
        if isinstance(value, list):
            return [blanked(item, depth) for item in value]
        if not isinstance(value, dict):
            return value
        return {key: blanked(item, depth - 1) if depth else blank for key, item in value.items()}

    page = Page(Outcome(blanked(full_outcome().metrics, depth)), tmp_path)
    assert not re.search(r"\b(None|nan|Undefined)\b", page.path.read_text("utf-8"))
    assert ("There is no estimate" in page.text) == (depth == 0)


def test_flat_and_broken_pictures_stay_in_their_frame(tmp_path):
    learned = np.array([[0, 0], [np.nan, 1], [1e30, 1], [1, 1]])
    picture = Picture(np.zeros((4, 2)), learned, np.array([0, 1, 0, 1]), np.zeros(4, bool))
    dots = [dot for tag, dot in Page(Outcome({}, picture), tmp_path).tags if tag == "circle"]
    assert len(dots) == 7
    assert all(0 < float(dot[axis]) < 400 for dot in dots for axis in ("cx", "cy"))


def test_a_thousand_classes_show_the_weakest_in_a_small_page(tmp_path):
    outcome = full_outcome(LONG_NAMES, sample=4000)
    history = [{"step": step, "loss": 1 / step} for step in range(1, 50_000)]
    outcome.metrics["training"] = [{"name": "long", "history": history}]
    page = Page(outcome, tmp_path)
    assert page.path.stat().st_size < 1_000_000
    assert f"Precision Recall {LONG_NAMES[999]} 20" in page.text
    assert f"Taken for Labels {LONG_NAMES[998]} {LONG_NAMES[999]} 7" in page.text
    assert sum(values.get("scope") == "col" for _, values in page.tags) == 12


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.floats(-(2.0**60), 2.0**60, width=32), min_size=1, max_size=8), st.booleans())
def test_lines_keep_their_order_between_a_few_distinct_ticks(values, logarithmic):
    values = sorted(abs(value) + 1e-30 if logarithmic else value for value in values)
    chart = charts.line_chart({"": list(enumerate(values))}, logarithmic=logarithmic)
    heights = [y for _, y in chart.lines[0][1]]
    assert heights == sorted(heights, reverse=True)
    assert 2 <= len({label for _, label in chart.y_ticks}) == len(chart.y_ticks) <= 8


def test_a_point_sits_on_the_ticks_of_its_value():
    chart = charts.line_chart({"": [(2, 1.0), (10, 0.9)]})
    across, up = ({label: at for at, label in axis} for axis in (chart.x_ticks, chart.y_ticks))
    assert chart.lines[0][1] == [(across["2"], up["1"]), (across["10"], up["0.9"])]


def test_learning_curve_rises_with_the_accuracies(tmp_path):
    points = [
        {"labels_per_class": 10, "labels": 30, "accuracies": [0.9, 0.92]},
        {"labels_per_class": 1, "labels": 3, "accuracies": [0.5]},
    ]
    write_learning_curve(tmp_path / "curve.png", points, WORDING["multiclass"])
    with Image.open(tmp_path / "curve.png") as image:
        rows, columns = np.nonzero((np.array(image)[..., :3] == (0x2A, 0x6F, 0xB5)).all(axis=2))
    assert rows[columns.argmin()] - rows[columns.argmax()] > 200
