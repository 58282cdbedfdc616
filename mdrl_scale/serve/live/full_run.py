"""Run a served folder's job again, in a child process."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import yaml

from mdrl_scale.config import Config
from mdrl_scale.errors import InputError
from mdrl_scale.model import Model

_NICENESS = 10
_LAST_SECONDS = 5  # in which a run that is told to stop can save its work


def working_folder(model: Model) -> Path:
    """Return the folder that the model's run was started in, or this one if that is gone."""
    folder = Path(model.about.get("working_folder", "."))
    return (folder if folder.is_dir() else Path()).absolute()


def run_settings(folder: Path, model: Model) -> Config:
    """Return the settings that the model keeps, for a run in the place where its `folder` is."""
    if "data_key" not in model.about:
        raise InputError("This model was fitted from Python, so its rows are not known.")
    config = Config.from_dict(model.about["config"])
    cache = config.cache and str(working_folder(model) / config.cache)
    return replace(config, output=str(folder), cache=cache)


def whole_settings(folder: Path, model: Model, trust_code: bool) -> Config:
    """Return all settings of the run, or raise `InputError` if this server should not repeat it."""
    path, config = folder / "config.yaml", run_settings(folder, model)
    try:
        typed = Config.from_dict(yaml.safe_load(path.read_bytes()))
    except (OSError, ValueError, TypeError, yaml.YAMLError):
        raise InputError(f"{path} cannot be read. Run the job from the command line.") from None
    if config.trainer.num_nodes > 1:
        raise InputError(
            "This job takes several nodes. Submit it as before, and this page follows."
        )
    risks = {
        "runs the code of `estimators`": typed.estimators,
        "runs the code of `embed.encoder`": config.embed.encoder,
        "sends rows to `llm.url`": typed.llm.url,
    }
    # A run folder may have come from anyone, so it cannot vouch for itself.
    if not trust_code and (risk := next(filter(risks.get, risks), None)):
        raise InputError(
            f"This job {risk}. If you trust {path}, start the server with trust_code=true. Or run "
            "the job from the command line, and this page follows."
        )
    return replace(config, estimators=typed.estimators, llm=typed.llm, trust_code=trust_code)


class FullRun:
    """One `task=label` at low priority. It ends with this process, even after `kill -9`."""

    def __init__(self, config: Config, start_in: Path, error_file: Path) -> None:
        error_file.unlink(missing_ok=True)
        self._error_file = error_file
        # -P: a file such as random.py in the working folder must not stand in for a library.
        command = [sys.executable, "-P", "-m", "mdrl_scale.launch.worker"]
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, cwd=start_in, env={**os.environ, "PYTHONPATH": paths}
        )
        pipe = self._process.stdin
        assert pipe is not None
        request = {"config": config.to_dict(), "error_file": str(error_file)}
        with suppress(OSError):  # it has died, which `error` reports
            os.setpriority(os.PRIO_PROCESS, self._process.pid, os.nice(0) + _NICENESS)
        with suppress(OSError):
            pipe.write(json.dumps(request).encode() + b"\n")
            pipe.flush()

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def error(self) -> str | None:
        """Return why a run that has ended failed, or None if it did not."""
        if (status := self._process.returncode) == 0:
            return None
        with suppress(OSError):
            return self._error_file.read_text("utf-8")
        hint = " The usual cause is too little memory." if status == -9 else ""
        return f"It was stopped, with the status {status}.{hint}"

    def close(self) -> None:
        """Stop the run if it goes on. The next one resumes from its last finished stage."""
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_LAST_SECONDS)
        self._process.kill()
        self._process.communicate()  # which closes the pipe
