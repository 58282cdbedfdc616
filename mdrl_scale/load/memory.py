"""Make a `Dataset` from the arrays or data frames that a Python user holds."""

from typing import Any

from mdrl_scale.config.data import DataSettings, TargetName
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.featuriser import with_content
from mdrl_scale.data.content.in_memory import Frame, lone_values
from mdrl_scale.data.content.in_tables import path_categories
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.data.formats import memory
from mdrl_scale.data.table.fit import fit_in_memory
from mdrl_scale.data.table.fit_matrix import Features
from mdrl_scale.errors import NoFeatures
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.reading.classes import check_length
from mdrl_scale.labels.reading.groups import group_codes, split_groups
from mdrl_scale.labels.reading.kinds import label_collector, read_in_memory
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
) -> Dataset:
    """From numpy, scipy sparse, pandas, polars or torch. None and NaN in `y` are unlabelled too.

    `categorical` gives the columns whose numbers are codes: names, positions or a boolean mask.
    `text` and `image` give those of texts and images, of which X may also be a plain list.
    `groups` has each row's customer or patient, or names that column, which is then no feature.
    """
    if groups is not None:
        X, groups = split_groups(X, groups)
    features, content = _features(X, categorical, text, image)
    rows = features.rows.shape[0]
    settings = DataSettings(unlabelled=unlabelled, target=target)
    classes = label_collector(rows, settings, guess=False)
    if y is not None:
        classes.add(check_length(read_in_memory(y, settings), rows, "X"))
    codes, names = classes.finish(need_labels=y is not None)
    groups = None if groups is None else group_codes(groups, rows, "groups", "X")
    notes = features.notes + classes.notes
    return Dataset(
        features.rows,
        Labels.of(codes, names, target, groups=groups),
        features.featuriser,
        features.key,
        notes,
        features.sparse,
        warnings=classes.warnings + features.warnings,
        variant=features.variant,
        content=content,
    ).with_tails(memory.place, Job())


def _features(X: Any, categorical: Any, text: Any, image: Any) -> tuple[Features, list[Content]]:
    if lone := lone_values(X):
        content = [Content.scan(lone, Job())]
        return with_content(None, content, None), content
    if text is not None or image is not None:
        values = (frame := Frame(X)).named(text, image)
    else:
        try:
            fitted = fit_in_memory(X, categorical)
        except NoFeatures:
            if not (values := (frame := Frame(X)).guessed()):
                raise
        else:
            paths = path_categories(fitted.featuriser, lambda name: Frame(X).values(name, "image"))
            kept = getattr(fitted.featuriser, "columns", None) or ()
            if not paths or len(paths) < len(kept) or categorical is not None:
                return fitted, []
            values = (frame := Frame(X)).named(None, paths)
    if not values:
        return fit_in_memory(X, categorical), []
    names = [one.name for one in values]
    codes = memory.picked_columns(categorical, frame.names, "categorical")
    rest = frame.without(names)
    ordinary = None if rest is None else fit_in_memory(rest, codes, beside=names)
    content = [Content.scan(one, Job()) for one in values]
    return with_content(ordinary, content, frame.names), content
