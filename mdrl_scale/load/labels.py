"""Open the files of labels, and merge all sources of labels into `Labels`."""

from collections.abc import Iterable, Sequence

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.files import find_files
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.reading.collector import Collector
from mdrl_scale.labels.reading.files import LabelFile
from mdrl_scale.labels.reading.kinds import KINDS
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.labels.reviews.kept import label_paths


def open_label_files(settings: DataSettings, inputs: Sequence[str] = ()) -> list[LabelFile]:
    """Open the files of `data.labels`. `inputs` are the names of the data's columns."""
    shards = (find_files(pattern, "data.labels") for pattern in label_paths(settings))
    return [LabelFile(paths, "data.labels", settings, inputs) for paths in shards]


def collect_labels(
    sources: Iterable[RawLabels],
    index: RowIndex,
    settings: DataSettings,
    need_labels: bool,
    guess: bool = True,
) -> tuple[Collector, Labels]:
    """Merge the sources, of which a later one overrides. The collector has notes and answers.

    With `guess`, a source's own convention may say which value is no label.
    """
    collector = KINDS[settings.target].collector(index.count, settings, guess)
    for given in sources:
        collector.add(given)
    values, classes = collector.finish(need_labels=need_labels, ids=index.ids)
    return collector, Labels.of(values, classes, settings.target, collector.answers)


def label_name(settings: DataSettings, files: list[LabelFile]) -> str | None:
    """Return `data.label`, or else the column beside the ids in the first file of labels."""
    if settings.label is None:
        return files[0].beside_ids if files else None
    return settings.label if isinstance(settings.label, str) else None
