"""Settings of the `data` group."""

from dataclasses import dataclass

from mdrl_scale.config.schema import setting


@dataclass(frozen=True)
class DataSettings:
    path: str | None = setting(None, "The rows: a file, a folder or a glob. Null runs the demo.")
    label: str | None = setting(None, "The column that holds the labels.")
    labels: str | list[str] | None = setting(None, "A file of labels, or a list of such files.")
    id: str | None = setting(None, "The column that names each row. Null numbers rows from 0.")
    truth: str | None = setting(None, "True labels, a file or a column. Used only for scoring.")
    edges: str | None = setting(None, "Your own graph: a table of source, target and weight.")
    unlabelled: str | int | float | None = setting(None, "The value that means 'no label'.")
