"""Make a `Dataset` from the arrays or data frames that a Python user holds."""

from dataclasses import replace
from typing import Any

from mdrl_scale.config.data import DataSettings, TargetName
from mdrl_scale.data.content.column import Values
from mdrl_scale.data.content.featuriser import with_content
from mdrl_scale.data.content.finding import path_categories
from mdrl_scale.data.content.in_memory import Frame, lone_values
from mdrl_scale.data.content.modality import candidates
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.data.featuriser import Features
from mdrl_scale.data.formats import memory
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.data.table.fit import fit_in_memory
from mdrl_scale.errors import InputError, NoFeatures
from mdrl_scale.labels.reading.classes import check_length
from mdrl_scale.labels.reading.groups import group_codes, split_groups
from mdrl_scale.labels.reading.kinds import read_in_memory
from mdrl_scale.labels.reading.list_files import read_list
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.load.labels import check_teachable, collect_labels
from mdrl_scale.load.weak import split_weak
from mdrl_scale.runtime.job import Job


def dataset_from_arrays(
    X: Any,
    y: Any = None,
    *,
    unlabelled: Any = -1,
    categorical: Any = None,
    text: Any = None,
    image: Any = None,
    target: TargetName = "multiclass",
    groups: Any = None,
    classes: Any = None,
    weak: Any = None,
    has_llm: bool = False,
) -> Dataset:
    """Make a data set from numpy, scipy sparse, pandas, polars or torch.

    None and NaN in `y` are unlabelled too. `categorical` gives the columns whose numbers are codes:
    names, positions or a boolean mask. `text` and `image` give those of texts and images, of which
    X may also be a plain list. `groups` has each row's customer or patient, or names that column,
    which is then no feature. `classes` and `weak` are as for `MDRLClassifier`.
    """
    settings = DataSettings(unlabelled=unlabelled, target=target)
    if target == "regression" and not (classes is None and weak is None):
        raise InputError("`classes` and `weak` are for classes or tags, and not for numbers.")
    listed = read_list(classes, settings, in_python=True)
    X, sources = (X, {}) if weak is None else split_weak(X, weak, target == "multilabel")
    if groups is not None:
        X, groups = split_groups(X, groups)
    picks = {"text": text, "image": image}
    features = _features(X, categorical, {k: v for k, v in picks.items() if v is not None})
    index = RowIndex("X", features.rows.shape[0])

    def read(cells: Any, origin: str) -> RawLabels:
        advice = "Give a line for each row" + ", and a column for each source" * (origin != "y")
        return check_length(read_in_memory(cells, settings, origin), index.count, "X", f"{advice}.")

    given = [] if y is None else [read(y, "y")]
    votes = ((name, read(cells, f"the weak source {name!r}")) for name, cells in sources.items())
    need_labels = not (y is None and classes is None and weak is None)
    collector, labels = collect_labels(given, index, settings, need_labels, False, listed, votes)
    if groups is not None:
        labels = replace(labels, groups=group_codes(groups, index.count, "groups", "X"))
    data = Dataset.of(
        features,
        labels,
        answers=collector.answers,
        class_list=collector.class_list,
        votes=collector.votes,
        notes=features.notes + collector.notes,
        warnings=collector.warnings + features.warnings,
    )
    check_teachable(data, has_llm)
    return data.with_tails(memory.place, Job())


def _features(X: Any, categorical: Any, picks: dict[str, Any]) -> Features:
    """Fit to X with the content that is picked or recognised, or else to its ordinary columns."""
    if lone := lone_values(X):
        return with_content(None, [lone], None, Job())
    values = Frame(X).named(picks) if picks else []
    if candidates(is_last_resort=False) and memory.has_named_columns(X):
        frame = Frame(X)
        taken = [*(one.name for one in values), *_codes(categorical, frame)]
        values += frame.guessed(taken, is_last_resort=False)
    if values:
        return _with_content(Frame(X), values, categorical)
    return fit_in_memory(X, categorical) if picks else _ordinary_or_guessed(X, categorical)


def _ordinary_or_guessed(X: Any, categorical: Any) -> Features:
    """Fit to the ordinary columns. If there are none but paths, guess texts and images instead."""
    try:
        fitted = fit_in_memory(X, categorical)
    except NoFeatures:
        if not (values := Frame(X).guessed([], is_last_resort=True)):
            raise
    else:
        values = path_categories(fitted.featuriser, lambda name, kind: Frame(X).values(name, kind))
        are_all = values and len(values) == len(fitted.featuriser.table_columns)
        if not are_all or categorical is not None:
            return fitted
    return _with_content(Frame(X), values, categorical)


def _with_content(frame: Frame, values: list[Values], categorical: Any) -> Features:
    codes, rest = _codes(categorical, frame), frame.without([one.name for one in values])
    ordinary = None if rest is None else fit_in_memory(rest, codes, len(values))
    return with_content(ordinary, values, frame.names, Job())


def _codes(categorical: Any, frame: Frame) -> list[str]:
    return memory.picked_columns(categorical, frame.names, "categorical")
