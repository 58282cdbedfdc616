"""Find the user's own cache, which outlasts run folders."""

import os
from pathlib import Path

import platformdirs

VARIABLE = "MDRL_SCALE_CACHE"


def user_cache(name: str) -> Path:
    """Make and return the folder `name` in the cache, which only this user can open.

    The cache is `$MDRL_SCALE_CACHE`, or else the system's place for it, such as
    `~/.cache/mdrl-scale`. Raise `OSError` if the folder cannot be made, or is another user's.
    """
    root = Path(os.environ.get(VARIABLE) or platformdirs.user_cache_path("mdrl-scale"))
    folder = root.expanduser().absolute() / name
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    found = folder.stat()
    if found.st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user. Set {VARIABLE} to your own.")
    if found.st_mode & 0o077:
        folder.chmod(0o700)
    return folder
