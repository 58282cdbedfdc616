"""Find the columns, or the array, that the settings choose to learn from."""

from typing import Any

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.memory import check_numeric, check_shape
from mdrl_scale.data.formats.names import find_name, require_name, weak_columns
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.errors import InputError
from mdrl_scale.text import as_list


def feature_array(files: ArrayFiles, settings: DataSettings, *others: str | None) -> Any:
    """Return the matrix of features, which no setting and none of `others` gives another role."""
    for setting in ("features", "ignore", "categorical", "missing", "text", "image"):
        if getattr(settings, setting) is not None and (
            not files.names or setting not in ("features", "ignore")
        ):
            raise InputError(f"data.{setting} is for a table, and {files.origin} is an array.")
    chosen = named_columns(files, settings, "features")
    roles = *settings.label_columns, settings.id, settings.truth, settings.group, *others
    left_out = {*(find_name(name, files.names) for name in roles), *as_list(settings.ignore)}
    left_out.update(weak_columns(settings, files.names))
    matrices = [name for name, shape in files.shapes.items() if len(shape) > 1]
    candidates = [name for name in chosen or matrices if name not in left_out]
    matrix = files.matrix(files.only(candidates, "features, a row each", "data.features"))
    check_shape(matrix, files.origin)
    check_numeric(matrix[:1].dtype, files.origin)
    return matrix


def named_columns(data: Table | ArrayFiles, settings: DataSettings, setting: str) -> list[str]:
    """Return the columns that a setting names, as the data spells them."""
    wanted = as_list(getattr(settings, setting))
    return [require_name(name, data.names, f"data.{setting}", data.origin) for name in wanted]
