"""What the data stage hands on, and how arrays in memory become it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings, TargetName
from mdrl_scale.data.answers import Answers
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.in_memory import Frame, lone_values
from mdrl_scale.data.content.in_tables import path_categories
from mdrl_scale.data.content.vectors import Vectors
from mdrl_scale.data.extremes import find_extremes
from mdrl_scale.data.featurisers import Featuriser
from mdrl_scale.data.featurisers.content import with_content
from mdrl_scale.data.featurisers.tabular.fit import fit_in_memory
from mdrl_scale.data.featurisers.tabular.fit_matrix import Features
from mdrl_scale.data.formats import memory
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.groups import group_codes, split_groups
from mdrl_scale.data.ids import RowIndex
from mdrl_scale.data.label_kinds import label_collector, read_in_memory
from mdrl_scale.data.labels import check_length
from mdrl_scale.data.rows import Rows
from mdrl_scale.data.tails import Tails
from mdrl_scale.errors import NoFeatures
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key


@dataclass(frozen=True, eq=False)
class Dataset:
    features: Rows  # finite float32, huge offsets removed, not scaled
    y: np.ndarray  # int32 class numbers, -1 where unlabelled; for another `target`, its values
    classes: np.ndarray  # sorted, in the user's spelling and type
    encoding: Featuriser  # the released name of `featuriser`
    key: str  # of the features alone
    notes: list[str]  # what was dropped, filled or merged
    sparse: Any = None  # the same features as scipy CSR, if they came sparse
    ids: pa.Array | None = None  # None: rows are known by number
    truth: np.ndarray | None = None  # -1 where unknown, len(classes) for a class with no label
    edges: Any = None  # symmetric scipy CSR
    from_text: bool = False  # a text file or a workbook
    warnings: list[tuple[str, str]] = field(default_factory=list)  # for `Job.warn`
    tails: Tails | None = None  # how every scaling draws in extreme cells
    variant: str = ""  # how the features differ from format 1's of the same `key`, if they do
    content: Sequence[Content] = ()  # texts or images. `embed_content` then sets the next three
    vectors: Mapping[str, list[Vectors]] = field(default_factory=dict)  # frozen, then any tuned
    backbones: str = ""  # the key of what made them
    unreadable: np.ndarray | None = None  # a mask of the rows that lack content which is relied on
    answers: Answers = field(default_factory=Answers)
    target: TargetName = "multiclass"
    groups: np.ndarray | None = None  # each row's customer or patient, from 0; -1 for none

    @property
    def featuriser(self) -> Featuriser:
        return self.encoding

    @property
    def stage_key(self) -> str:
        """Of the features as the stages see them."""
        if self.backbones:
            return content_key(self.key, self.variant, self.tails, self.backbones)
        if self.tails is None and not self.variant:
            return self.key
        return content_key(self.key, self.variant, self.tails)

    @property
    def blank_rows(self) -> np.ndarray:
        """Those with no input at all: no readable text or image, no other column and no graph."""
        if not self.vectors or self.edges is not None or getattr(self.featuriser, "table", None):
            return np.empty(0, np.int64)
        masks = [part[0].unreadable for part in self.vectors.values()]
        return np.flatnonzero(np.logical_and.reduce(masks))

    @property
    def too_long(self) -> np.ndarray:
        """A mask of the rows that have a text of which only the start was read."""
        masks = [part[0].too_long for part in self.vectors.values()]
        return np.logical_or.reduce([np.zeros(len(self.y), bool), *masks])

    def with_tails(self, place: Place, job: Job) -> "Dataset":
        """A collective: with the extreme cells found, and named in the notes."""
        if not self.features.shape[1]:
            return self
        extremes = find_extremes(self.features, self.sparse, job)
        notes = self.notes + extremes.notes(self.featuriser.describe, place)
        return replace(self, tails=extremes.tails, notes=notes)

    def ids_of(self, rows: slice | np.ndarray) -> pa.Array:
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        return pa.array(numbers, pa.int64()) if self.ids is None else self.ids.take(numbers)

    def rows_of(self, ids: list[str]) -> np.ndarray:
        wanted = pa.array([str(name) for name in ids], pa.string())
        return RowIndex("the data", len(self.y), self.ids).find(wanted, lambda entry: "ids")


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
    notes = features.notes + classes.notes
    return Dataset(
        features.rows,
        codes,
        names,
        features.featuriser,
        features.key,
        notes,
        features.sparse,
        warnings=classes.warnings + features.warnings,
        variant=features.variant,
        content=content,
        target=target,
        groups=None if groups is None else group_codes(groups, rows, "groups", "X"),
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
