"""Claim an output folder: never someone else's, and never one that another job is writing."""

import fnmatch
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import filelock
import yaml

from mdrl_scale.config import Config
from mdrl_scale.config.addresses import is_address
from mdrl_scale.config.llm import FOLDER as LLM_ANSWERS
from mdrl_scale.errors import InputError

MARKER = ".mdrl-scale"
LOCK = ".mdrl-scale.lock"
# What a file browser or a batch system may leave in a folder that is otherwise empty.
_HARMLESS = (LOCK, ".partial-*", ".DS_Store", "Thumbs.db", ".nfs*", "lost+found", "slurm-*.out")
_IN_A_STAGE = "*-" + "[0-9a-f]" * 20 + "/**/.partial-*"
_LOCK_PATIENCE = 5  # seconds: the workers of a job that was just killed may still be leaving


def settle_output(config: Config) -> Config:
    """Return the config with its folders settled.

    Only `task=label` replaces a model's results, so other tasks get a subfolder beside them.
    """
    if is_address(config.cache):
        raise InputError(
            f"cache={config.cache}: stage files need a local or shared disk. Name a folder."
        )
    cache = config.cache and str(Path(config.cache).expanduser())
    if is_address(config.output):
        from mdrl_scale.launch.remote_output import settled

        return replace(config, output=settled(config), cache=cache)
    output = Path(config.output).expanduser()
    is_model = config.model is not None and _same(output, Path(config.model).expanduser())
    holds_model = os.path.isfile(output / MARKER) and os.path.isdir(output / "model")
    if config.task != "label" and (is_model or holds_model):
        output /= config.task
    return replace(config, output=str(output), cache=cache)


def cache_folder(config: Config) -> Path:
    return Path(config.cache) if config.cache else Path(config.output) / "stages"


def check_folder(folder: Path) -> None:
    """Refuse a folder that is neither empty nor marked as ours."""
    try:
        names = sorted(os.listdir(folder))
    except FileNotFoundError:
        return
    except OSError as error:
        raise _unusable(folder, error) from None
    if MARKER in names:
        return _check_format(folder)
    refuse_foreign(str(folder), names)


def refuse_foreign(folder: str, names: list[str]) -> None:
    """Refuse a folder or an address with no marker, unless its `names` are mere litter."""
    foreign = [n for n in names if not any(fnmatch.fnmatch(n, kind) for kind in _HARMLESS)]
    if foreign:
        shown = ", ".join(foreign[:3]) + (", ..." if len(foreign) > 3 else "")
        raise InputError(
            f"The output folder {folder} holds files that mdrl-scale did not write ({shown}). "
            f"Name a new or empty folder, such as output={os.path.join(folder, 'run1')}."
        )


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Hold `folder` for this job. If the job is refused, leave the place as it was found."""
    from mdrl_scale.store import FORMAT_VERSION, write_json

    check_folder(folder)
    made = [level for level in (folder, *folder.parents) if not level.exists()]
    lock = filelock.FileLock(folder / LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=_LOCK_PATIENCE)
    except filelock.Timeout:
        raise InputError(
            f"Another job is writing to {folder}. Wait for it, or name another output folder."
        ) from None
    except OSError as error:
        raise _unusable(folder, error) from None
    try:
        _remove(*folder.glob(".partial-*"))
        before = _working_files(folder)
        if folder / MARKER not in before:
            write_json(folder / MARKER, {"format": FORMAT_VERSION})
        try:
            yield
        except InputError:
            if not any(map(_is_costly_stage, _working_files(folder) - before)):
                _undo(folder, before, made)
            raise
    finally:
        lock.release()


def remove_partial_stages(cache: Path) -> None:
    """Delete what killed jobs left half written. Other jobs may be using the same cache."""
    for stage in {cache / path.relative_to(cache).parts[0] for path in cache.glob(_IN_A_STAGE)}:
        with suppress(filelock.Timeout), filelock.FileLock(stage / "lock", timeout=0):
            _remove(*stage.rglob(".partial-*"))


def config_as_yaml(config: Config) -> str:
    return yaml.safe_dump(config.to_dict(), sort_keys=False, allow_unicode=True)


def write_config(config: Config) -> None:
    from mdrl_scale.store import write_text

    write_text(Path(config.output) / "config.yaml", config_as_yaml(config))


def _check_format(folder: Path) -> None:
    from mdrl_scale.store import FORMAT_VERSION

    try:
        newer = json.loads((folder / MARKER).read_bytes())["format"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f'{folder / MARKER} is damaged. Write {{"format": {FORMAT_VERSION}}} in it to go on '
            "here, or name another output folder."
        ) from None
    if newer:
        raise InputError(
            f"A later release wrote {folder}. Upgrade mdrl_scale, or name another output folder."
        )


def _working_files(folder: Path) -> set[Path]:
    """Return the files and folders that a job writes before it has any result."""
    patterns = (MARKER, "config.yaml", "stages", "stages/*", "wandb", "wandb/*", LLM_ANSWERS)
    return {path for pattern in patterns for path in folder.glob(pattern)}


def _is_costly_stage(path: Path) -> bool:
    """Return whether `path` is a finished stage that would be costly to compute again."""
    if path.name == LLM_ANSWERS:
        return True
    if path.name.startswith("backbone"):
        return any(path.glob("*/index.json"))
    return (
        path.name.startswith(("choose", "train", "embed", "graph")) and (path / "rank-0").exists()
    )


def _undo(folder: Path, before: set[Path], made: list[Path]) -> None:
    """Remove what a refused job wrote, and the folders that were `made` for it."""
    _remove(*_working_files(folder) - before)
    if folder / MARKER not in before:
        _remove(folder / LOCK)
    for level in made:
        with suppress(OSError):  # someone has put a file there since
            level.rmdir()


def _remove(*paths: Path) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def _same(one: Path, other: Path) -> bool:
    return os.path.exists(one) and os.path.realpath(one) == os.path.realpath(other)


def _unusable(folder: Path, error: OSError) -> InputError:
    return InputError(f"Cannot use {folder} as the output folder: {error.strerror}. Name another.")
