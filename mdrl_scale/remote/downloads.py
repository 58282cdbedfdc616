"""Copy a stored model or a run folder from its address, for code that needs real files."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mdrl_scale.config.addresses import by_address, note_copy
from mdrl_scale.errors import InputError
from mdrl_scale.remote.paths import as_path, is_remote, look_again
from mdrl_scale.store import atomic_file

MARKER = ".mdrl-scale"
_AT_ONCE = 8  # requests


@contextmanager
def local_model(name: str | Path, *, with_run: bool = False) -> Iterator[Path]:
    """Yield the model's folder, or for an address a copy of it that is deleted afterwards.

    `with_run` also copies the other files of its run folder.
    """
    source = as_path(name)
    if not is_remote(source):
        yield source
        return
    look_again()
    names = set(_model_files(source))
    if with_run:
        names.update(own_files(one.relative_to(source).as_posix() for one in source.rglob("*")))
    with tempfile.TemporaryDirectory(prefix="mdrl-scale-", ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary).resolve()
        note_copy(folder, str(source))
        each(lambda name: _copy(source / name, folder / name), names)
        try:
            yield folder
        except InputError as error:
            raise InputError(by_address(str(error))) from None


def own_files(names: Iterable[str]) -> list[str]:
    """Return the names of a run folder's own files, and none that could lead out of a folder.

    Of a run folder within it, such as `predict`, only `metrics.json` counts.
    """
    safe = [name for name in names if _is_safe(name)]
    inner = tuple(name.removesuffix(MARKER) for name in safe if name.endswith(f"/{MARKER}"))
    return [name for name in safe if not name.startswith(inner) or name.endswith("/metrics.json")]


def each(work: Callable[[str], Any], names: Iterable[str]) -> None:
    """Do `work` for several objects at once, and stop at the first failure."""
    threads = ThreadPoolExecutor(_AT_ONCE)
    try:
        list(threads.map(work, names))
    finally:
        threads.shutdown(cancel_futures=True)


def _model_files(source: Path) -> list[str]:
    """Return the files that the model's index names, so that no folder has to be listed."""
    for within in ("model/", ""):
        if (index := source / f"{within}index.json").is_file():
            arrays = re.findall(r'"([a-z0-9_.]+\.npy)"', index.read_text("utf-8", "replace"))
            return [within + name for name in ("index.json", *arrays)]
    source.is_dir()  # refuses a bucket that does not exist
    return []


def _copy(source: Path, target: Path) -> None:
    if source.is_file():  # or the model's own checks will say what it lacks
        with source.open("rb") as file, atomic_file(target) as partial, partial.open("wb") as copy:
            shutil.copyfileobj(file, copy)


def _is_safe(name: str) -> bool:
    parts = name.split("/")
    is_plain = not {"", ".", ".."} & {*parts} and not {"\\", "\0"} & {*name}
    return is_plain and not any(part.startswith(".partial-") for part in parts)
