"""Remove the results of a folder's last job that the next one does not replace.

Only what `metrics.json` lists is ever removed, so a namesake of the user's is safe.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mdrl_scale.config import Config
from mdrl_scale.config.addresses import by_address, is_address
from mdrl_scale.labels.reviews.kept import REVIEW, has_answers
from mdrl_scale.output.results import EXPORTED, PREDICTIONS, SCORES, TEXT
from mdrl_scale.runtime.job import log
from mdrl_scale.text import as_list

_METRICS = "metrics.json"
_PREDICTED = (PREDICTIONS, TEXT, SCORES)
_ASKED = (REVIEW, "review.html", "label_studio.json", "label_studio.xml")
# What each task may write. `model` and `passes.json` outlast any other task.
_RESULTS = {
    "label": (*_PREDICTED, *_ASKED, *EXPORTED, "report.html", "pool"),
    "predict": (*_PREDICTED, *_ASKED),
    "answers": ("answers.csv",),
    "suggest": _ASKED,
    "explain": ("explanation.json",),
    "evaluate": ("evaluation.csv", "evaluation.png"),
    "cluster": ("clusters.parquet", "report.html"),
}


@contextmanager
def replacing_results(config: Config) -> Iterator[None]:
    """Wrap a job, and afterwards remove the outdated results if it has begun to write its own."""
    folder = Path(config.output)
    written, earlier = _modified(folder / _METRICS), _listed(folder)
    try:
        yield
    finally:
        if written is not None and _modified(folder / _METRICS) != written:
            # A job that ended while it wrote has listed nothing, and may yet replace its own kinds.
            finished = (folder / _METRICS).exists()
            current = _listed(folder) if finished else _RESULTS[config.task]
            for name in sorted(earlier.difference(current)):
                _remove_unless_users(folder / name, written, config)
            if config.task == "label":
                _warn_of_subfolders(folder)


def _listed(folder: Path) -> set[str]:
    """Return the result files that the folder's metrics.json lists."""
    try:
        names = set(json.loads((folder / _METRICS).read_bytes())["files"])
    except (OSError, ValueError, LookupError, TypeError):
        return set()
    return names & set().union(*_RESULTS.values())


def _modified(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def _remove_unless_users(path: Path, written: int, config: Config) -> None:
    """Remove a result, unless this job read it or the user changed it after the time `written`."""
    modified = _modified(path)
    if modified is None:
        return
    kept = "%s is from an earlier job. It is kept, because %s."
    if _is_input(path, config):
        log.warning(kept, path, "this job read it")
    elif modified > written or (path.name == REVIEW and has_answers(path)):
        log.warning(kept, path, "it has been changed since")
    elif path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


def _is_input(path: Path, config: Config) -> bool:
    data, whole = config.data, path.resolve()
    named = (*as_list(data.labels), data.path, data.truth, data.edges)
    if is_address(address := by_address(str(whole))):
        return any(f"{by_address(name)}/".startswith(f"{address}/") for name in named)
    inputs = (Path(name).expanduser().resolve() for name in named if name)
    return any(one.is_relative_to(whole) or whole.match(str(one)) for one in inputs)


def _warn_of_subfolders(folder: Path) -> None:
    """Warn of results made with the replaced model. They stay, as their input may be gone."""
    for task in "predict", "explain":
        if (folder / task / _METRICS).exists():
            log.warning(
                "%s was made with the model that this run replaced. Run task=%s again, or delete "
                "that folder.",
                folder / task,
                task,
            )
