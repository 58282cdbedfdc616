"""Open the files of labels, and merge all sources of labels into `Labels`."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from mdrl_scale.config.backbone import KINDS as NAMEABLE
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.data.formats.files import find_files
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.errors import InputError
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.reading.collector import Collector
from mdrl_scale.labels.reading.files import LabelFile
from mdrl_scale.labels.reading.kinds import KINDS
from mdrl_scale.labels.reading.listed import Listed
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.labels.reviews.kept import label_paths


def open_label_files(settings: DataSettings, inputs: Sequence[str] = ()) -> list[LabelFile]:
    """Open the files of `data.labels`. `inputs` are the names of the data's columns."""
    return [
        LabelFile(find_files(name, "data.labels"), "data.labels", settings, inputs, name)
        for name in label_paths(settings)
    ]


def collect_labels(
    sources: Iterable[RawLabels],
    index: RowIndex,
    settings: DataSettings,
    need_labels: bool,
    guess: bool = True,
    listed: Listed | None = None,
    weak: Iterable[tuple[str, RawLabels]] = (),
) -> tuple[Collector, Labels]:
    """Merge the sources of true labels. The collector has the notes, answers and votes.

    With `guess`, a source's own convention may say which value is no label. `listed` fixes the
    classes, and `weak` yields each weak source with its name.
    """
    collector = KINDS[settings.target].collector(index.count, settings, guess, listed)
    for given in sources:
        collector.add(given)
    for name, given in weak:
        collector.add_weak(name, given)
    values, classes = collector.finish(need_labels=need_labels, ids=index.ids)
    return collector, Labels.of(values, classes, settings.target, collector.answers)


def check_teachable(data: Dataset, has_llm: bool) -> None:
    """Refuse a list of classes if nothing ties its names to the rows."""
    can_read_names = has_llm or any(one.modality.name in NAMEABLE for one in data.content)
    if data.class_list is None or can_read_names or (data.votes and data.votes.cast.nnz):
        return
    labels = data.labels
    if np.count_nonzero(labels.counts) < 2:
        if data.votes is not None:  # in Python, warnings are not shown before a refusal
            raise InputError(" ".join(["There is nothing to learn from.", *chain(*data.warnings)]))
        lack = "no two labels that differ" if labels.labelled.any() else "no labels"
        raise InputError(
            f"There are {lack}, and the names of classes can label only texts and images. Name "
            "such a column in data.text or data.image, weak labels in data.weak, or an LLM in "
            "llm.url (in Python: `text`, `image`, `weak` and `llm`). Or label a few rows of at "
            "least two classes; task=suggest picks good ones."
        )


def label_name(settings: DataSettings, files: list[LabelFile]) -> str | None:
    """Return `data.label`, or else the column beside the ids in the first file of labels."""
    if settings.label is None:
        return files[0].beside_ids if files else None
    return settings.label if isinstance(settings.label, str) else None
