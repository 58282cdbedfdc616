"""report.html: one page with no script and no outside file."""

import base64
import re
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from mdrl_scale.report import actions, charts, quality, supervision, totals, verdict, words
from mdrl_scale.report.outcome import Outcome, Picture
from mdrl_scale.report.summary import best_first
from mdrl_scale.report.wording import NAMES, wording
from mdrl_scale.store.atomic import write_text
from mdrl_scale.text import printable


def render(name: str, metrics: dict[str, Any], outcome: Outcome, **values: Any) -> str:
    """Fill a page of `templates/`, which escapes all that it is given, from `known` metrics."""
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.ChainableUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(percent=words.percent, number=words.number, duration=words.duration)
    templates.filters.update(text=printable, sentence=words.sentence, breakable=_breakable)
    templates.filters.update(base64=lambda data: base64.b64encode(data).decode())
    # Imported macros see only the globals.
    templates.globals.update(actions=actions, quality=quality, verdict=verdict, words=words)
    templates.globals.update(w=wording(metrics), measures=NAMES, colours=charts.COLOURS)
    templates.globals.update(supervision=supervision, no_label=supervision.has_no_label(metrics))
    templates.globals.update(totals=totals)
    examples = [list(own) for _, own in groupby(outcome.examples, lambda one: one.label)]
    return templates.get_template(name).render(
        m=metrics, step=outcome.step, examples=examples, **values
    )


def write_page(path: Path, outcome: Outcome) -> None:
    """Write the report of `task=label`. A section whose metrics are absent is left out."""
    metrics = words.known(outcome.metrics)
    data = metrics.get("data", {})
    page = render(
        "page.html",
        metrics,
        outcome,
        predicted=words.predictions(metrics),
        predictions_file=words.predictions_file(metrics),
        names=data.get("groups") or data.get("classes", []),
        spaces=_spaces(outcome.picture) if outcome.picture else {},
        confusion=charts.confusion(metrics.get("confusion", [])),
        weakest_first=sorted(metrics.get("per_class", []), key=_strength),
        candidates=best_first(metrics.get("candidates", []), words.headline(metrics)),
        **_curves(metrics),
    )
    write_text(path, page)


def _breakable(name: str) -> Any:
    """Return a name as markup in which a line may break after `_`, `/` or `.`."""
    from markupsafe import Markup

    return Markup("<wbr>").join(re.split(r"(?<=[_/.])(?=\w)", name))


def _strength(figures: Mapping[str, Any]) -> tuple[float, int]:
    """Return the key that puts the weakest classes first, and then the commonest unjudged ones."""
    judged = min(figures.get("precision", 2), figures.get("recall", 2))
    return judged, -figures.get("predicted", 0) * (judged > 1)


def _spaces(picture: Picture) -> dict[str, Any]:
    return {
        name: charts.dots(points, picture.codes, picture.given)
        for name, points in (("raw", picture.raw), ("learned", picture.learned))
        if points is not None
    }


def _curves(metrics: Mapping[str, Any]) -> dict[str, Any]:
    training = []
    for run in metrics.get("training", []):
        losses = {
            name: [(point.get("step"), point.get(key)) for point in run.get("history", [])]
            for name, key in (("training labels", "loss"), ("held-out labels", "held_out_loss"))
        }
        if chart := charts.line_chart(losses):
            training.append((run.get("name", "network"), chart))
    residuals = list(enumerate(metrics.get("solver", {}).get("residuals", []), start=1))
    return {"training": training, "residuals": charts.line_chart({"": residuals}, logarithmic=True)}
