"""What the user calls the labels, so that the review page can ask for them by that name."""

from mdrl_scale.config import DataSettings
from mdrl_scale.data.formats.files import find_files
from mdrl_scale.data.formats.tables import Table, open_files
from mdrl_scale.errors import InputError
from mdrl_scale.text import as_list, folded


def label_name(settings: DataSettings) -> str | None:
    """Return `data.label`, or else the column beside the ids in the first file of labels.

    None if neither names one column.
    """
    if settings.label is not None or not settings.labels:
        return settings.label if isinstance(settings.label, str) else None
    key = settings.id or "id"
    try:
        paths = find_files(as_list(settings.labels)[0], "data.labels")
        file = open_files(paths, DataSettings(encoding=settings.encoding), [key])
    except InputError:  # it was moved during the run, which is no reason to lose the results
        return None
    others = [name for name in file.names if folded(name) != folded(key)]
    is_pair = isinstance(file, Table) and len(file.names) == 2 and len(others) == 1
    return others[0] if is_pair else None
