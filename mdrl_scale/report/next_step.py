"""The one thing to do after a run, with a command that can be pasted into a shell."""

import re
import shlex
from pathlib import Path
from typing import Any

from mdrl_scale.config import Config
from mdrl_scale.report.actions import next_precision
from mdrl_scale.report.outcome import Step
from mdrl_scale.report.verdict import NEARLY_ALL
from mdrl_scale.report.words import counted, known, predictions

_SAME_FOLDER = "in the folder where you started this run"


def after_labelling(
    metrics: dict[str, Any], config: Config, earlier: list[str], answers: str
) -> Step:
    """Return the step that follows `task=label`.

    `earlier` are the label files so far, and `answers` the one that `review.html` saves.
    """
    metrics = known(metrics)
    accept, asked = metrics["accept"], metrics["review"]
    questions, clear = sum(asked.values()), metrics.get("verdict", {}).get("lead") == "clear"
    disputed = "conflict" in asked or "unlisted_label" in asked
    enough = clear and metrics.get("more_labels_worth_it") is False and not disputed
    awaited = metrics["audit"].get("new_rows") and "audit" in asked
    settled = enough and not _audit_would_help(metrics) and not awaited
    proven = clear and accept["guaranteed"] and accept["rows"] and not disputed and not awaited
    if proven and (settled or accept["share"] > NEARLY_ALL):
        return _predict(config)
    if not predictions(metrics) and not questions:
        return _predict(config)
    if settled and metrics["estimate_from"] == "audit" and (looser := next_precision(metrics)):
        return Step(
            f"More labels are unlikely to help. If {100 * looser['accuracy']:g}% precision will "
            f"do, {looser['accepted']:,} predictions can be accepted. Run this {_SAME_FOLDER}:",
            _rerun(config, f"accept.precision={looser['accuracy']}"),
        )
    if not questions:
        usual = Config().review
        return Step(
            f"This run asked about no row. To get some to label, run this {_SAME_FOLDER}:",
            _rerun(config, f"review.rows={usual.rows}", f"review.audit={usual.audit}"),
        )
    what = counted(asked["audit"], "audit row") if enough and "audit" in asked else None
    return Step(
        f"Answer the {what or counted(questions, 'question')} in review.html. Save the answers "
        f"{_SAME_FOLDER}, and run there:",
        _rerun(config, labels_setting([*earlier, answers])),
    )


def after_clustering(metrics: dict[str, Any], config: Config) -> Step:
    """Return the step that follows `task=cluster`: labelling, in a subfolder of its own."""
    data = known(metrics)["data"]
    has_labels = data.get("labels") or sum(map(bool, data.get("labels_per_class", []))) > 1
    task, folder = "label" if has_labels else "suggest", Path(config.output)
    settings = [f"task={task}", f"output={folder / task}"]
    settings += [f"cache={folder / 'stages'}"] * (config.cache is None)
    aim = "To give every row one of your labels"
    if not has_labels:
        aim = "To turn the groups into classes of your own, label a few typical rows. To get those"
    return Step(f"{aim}, run this {_SAME_FOLDER}:", _rerun(config, *settings))


def labels_setting(files: list[str]) -> str:
    """Return `data.labels=FILES`. A list has no escapes, so each name picks its own quotes."""

    def item(name: str) -> str:
        quote = next((mark for mark in "\"'" if mark not in name), "")
        return name if re.fullmatch(r"[\w./-]+", name) else quote + name + quote

    return "data.labels=" + (f"[{','.join(map(item, files))}]" if files[1:] else files[0])


def _rerun(config: Config, *settings: str) -> str:
    """Return the command that repeats a run from its `config.yaml`, with `settings` changed."""
    return shlex.join(["mdrl-scale", f"--config={Path(config.output, 'config.yaml')}", *settings])


def _audit_would_help(metrics: dict[str, Any]) -> bool:
    """Tell whether a larger audit, short of all the rows, would probably prove the precision."""
    needed = metrics["accept"].get("answers_needed", 0)
    return bool(metrics["audit"]["kept_out_of_training"] < needed < predictions(metrics))


def _predict(config: Config) -> Step:
    done = "No more labels are needed."
    if config.data.path is None or config.data.edges:  # a new node needs its edges, and a new run
        return Step(done)
    settings = ["task=predict", f"model={config.output}", "data.path=new.csv"]
    settings += [f"output={Path(config.output, 'predict')}"]
    settings += ["trust_code=true"] * (config.embed.encoder is not None)
    return Step(
        f"{done} To label new rows, put their file in place of new.csv, and run this "
        f"{_SAME_FOLDER}:",
        shlex.join(["mdrl-scale", *settings]),
    )
