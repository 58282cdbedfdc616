"""Look at the objects that the settings name, once for the whole job."""

from functools import partial
from pathlib import Path

from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config.addresses import is_address
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.folder_files import files_under
from mdrl_scale.remote.blocks import changed
from mdrl_scale.remote.paths import as_path, look_again
from mdrl_scale.store.keys import sampled_key
from mdrl_scale.text import as_list


def fix_versions(settings: DataSettings, ranks: Ranks) -> None:
    """A collective: list the data's addresses anew, and make sure that all ranks saw the same."""
    look_again()
    named = [settings.path, *as_list(settings.labels), settings.truth, settings.edges]
    named += [settings.classes] if isinstance(settings.classes, str) else []
    for path in (as_path(name) for name in named if name and is_address(name)):
        if len(set(gather_or_raise(partial(_key, path), ranks))) > 1:
            raise changed(str(path))


def _key(path: Path) -> str:
    return sampled_key(files_under(path)[1])
