"""Settings of the `data` group."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from mdrl_scale.config.addresses import is_address, public_name
from mdrl_scale.config.schema import setting
from mdrl_scale.errors import InputError
from mdrl_scale.text import as_list

TargetName = Literal["multiclass", "multilabel", "regression"]


def _added(help: str) -> Any:
    """Declare a setting that leaves the keys of stored tables as they were while it is null."""
    return field(
        default=None, metadata={**setting(None, help).metadata, "omit_default_from_key": True}
    )


@dataclass(frozen=True)
class DataSettings:
    path: str | None = setting(
        None, "The rows: a file, a folder or a glob, local or at an address. Null runs the demo."
    )
    label: str | list[str] | None = setting(
        None, "The column that holds the labels. For `multilabel`, also a list of yes/no columns."
    )
    labels: str | list[str] | None = setting(None, "A file of labels, or a list of such files.")
    id: str | None = setting(None, "The column that names each row. Null numbers rows from 0.")
    truth: str | None = setting(None, "True labels, a file or a column. Used only for scoring.")
    edges: str | None = setting(
        None, "Your own graph: a table of source, target and weight. It needs no `data.path`."
    )
    unlabelled: str | int | float | None = setting(
        None, "The value that means 'no label'. With '', only an empty cell does."
    )
    merge_spellings: bool = setting(
        True, "Merge classes that differ only in case, spaces or a full stop."
    )
    features: str | list[str] | None = setting(
        None, "The columns, or the array, to learn from. Null takes all that look like features."
    )
    ignore: str | list[str] | None = setting(None, "Columns to leave out.")
    categorical: str | list[str] | None = setting(
        None, "Columns to read as categories, even if they hold numbers."
    )
    missing: str | float | list[str | float] | None = setting(
        None, "More values that mean a missing feature in a table, such as -999."
    )
    delimiter: str | None = setting(
        None, "The separator of columns: a character, tab or space. Null guesses."
    )
    decimal: Literal["point", "comma"] | None = setting(None, "The decimal mark. Null guesses.")
    day_first: bool | None = setting(None, "Whether 01/02/2024 is 1 February. Null guesses.")
    encoding: str | None = setting(None, "The text encoding, such as shift_jis. Null guesses.")
    header: int | None = setting(
        None, "The line of column names, from 1, or 0 for none. Null guesses.", least=0
    )
    sheet: str | None = setting(None, "The sheet of a workbook. Null takes the fullest one.")
    text: str | list[str] | None = setting(
        None, "Columns of text. Null uses text columns only if there are no other features."
    )
    image: str | list[str] | None = setting(
        None,
        "Columns of images, as paths or bytes. Null uses them only if there are no other features.",
    )
    target: TargetName = setting(
        "multiclass", "What a row has: one class, any number of labels, or a number."
    )
    group: str | None = setting(
        None,
        "The column, such as the customer, whose rows must share a fold. It is never a feature.",
    )
    separator: str | None = setting(
        None, "The separator of the tags in a cell: any text, tab or space. Null guesses."
    )
    classes: str | list[str] | None = _added(
        "The classes: a list of names, or a file of them with perhaps a `description` of each."
    )
    weak: str | list[str] | None = _added(
        "Columns of doubtful labels, such as rules', by name or glob. An empty cell abstains."
    )
    keep: str | list[str] | None = _added(
        "Columns to copy into the predictions, by name or glob. Each stays what it was otherwise."
    )

    def __post_init__(self) -> None:
        for name in ("path", "labels", "truth", "edges", "classes"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, public_name(value))
        if isinstance(self.labels, list):
            object.__setattr__(self, "labels", [public_name(str(one)) for one in self.labels])
        if self.target == "regression" and (self.classes is not None or self.weak):
            raise InputError(
                f"data.{'weak' if self.weak else 'classes'} is for classes or tags, and "
                "data.target=regression predicts a number. Leave it out. A column of rough "
                "values can serve as a feature."
            )
        # Only multilabel takes a list. Otherwise the brackets belong to a name, such as [kg].
        if isinstance(self.label, list) and self.target != "multilabel":
            object.__setattr__(self, "label", f"[{','.join(self.label)}]")

    @property
    def label_columns(self) -> list[str]:
        return [self.label] if isinstance(self.label, str) else self.label or []

    @property
    def label_folders(self) -> list[Path]:
        """The folder of each local file of labels, which may be that of an earlier run."""
        local = (path for path in as_list(self.labels) if not is_address(path))
        return [Path(path).expanduser().parent for path in local]

    def absolute(self) -> "DataSettings":
        """Return the settings with whole paths, so that they hold in any working folder."""

        def whole(path: str) -> str:
            return path if is_address(path) else str(Path(path).expanduser().absolute())

        is_file = self.truth is not None and Path(whole(self.truth)).exists()
        return replace(
            self,
            path=self.path and whole(self.path),
            labels=self.labels and [whole(path) for path in as_list(self.labels)],
            edges=self.edges and whole(self.edges),
            classes=whole(self.classes) if isinstance(self.classes, str) else self.classes,
            truth=whole(str(self.truth)) if is_file else self.truth,
        )
