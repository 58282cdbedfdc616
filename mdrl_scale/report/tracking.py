"""One W&B run a job. Whatever goes wrong in it is a warning, never the job's failure."""

import os
import shlex
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from mdrl_scale.config import Config
from mdrl_scale.errors import Preempted
from mdrl_scale.report import panels
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.runtime.environment import restoring
from mdrl_scale.runtime.job import log
from mdrl_scale.store import content_key
from mdrl_scale.store.atomic import write_text

DEFAULT_PROJECT = "mdrl-scale"

_CONNECT_SECONDS = 10
_UPLOAD_SECONDS = 20  # a stopped job waits for this, and TERM gives it 30 s in all
_ARTIFACT_SECONDS = 600  # only a finished job has artifacts, and it needs no requeue
_ROW_FILES = ("predictions.parquet", "review.csv", "clusters.parquet")


class Tracker:
    """Sends a job's figures to W&B. It does nothing before `start`, or once W&B has failed."""

    def __init__(self, config: Config) -> None:
        self._config, self._output = config, Path(config.output).absolute()
        self._run: Any = None
        self._failed = False
        self._series: set[str] = set()
        # While this file exists, the same command continues the run that it names.
        job = content_key({**config.to_key(), "wandb": None, "output": None})
        self._unfinished = self._output / "wandb" / f"unfinished-{job}"

    def start(self, mode: str, group: str | None) -> None:
        with self._shielded():
            import wandb

            if mode == "online" and not wandb.login(prompt=False, verify=False):
                log.warning("W&B has no key, so this run stays offline. Run `wandb login`.")
                mode = "offline"
            if not self._unfinished.exists():
                write_text(
                    self._unfinished, os.environ.get("WANDB_RUN_ID") or uuid.uuid4().hex[:12]
                )
            try:
                self._run = self._open(mode, group)
            except (wandb.Error, TimeoutError) as error:
                if mode == "offline":
                    raise
                wandb.teardown(1)  # or its service would go on trying
                self._run = self._open("offline", group)
                log.warning(
                    "W&B could not start online (%s), so this run is kept offline. %s",
                    " ".join(str(error).split()),
                    self._how_to_sync(),
                )

    def _open(self, mode: str, group: str | None) -> Any:
        import wandb

        chosen = self._config.wandb
        return wandb.init(
            id=self._unfinished.read_text(encoding="utf-8"),
            resume="allow",
            mode=mode,  # type: ignore[arg-type]
            dir=self._output,
            project=chosen.project or os.environ.get("WANDB_PROJECT", DEFAULT_PROJECT),
            entity=chosen.entity,
            name=chosen.name or os.environ.get("WANDB_NAME", self._output.name),
            group=chosen.group or group,
            tags=chosen.tags or None,
            job_type=self._config.task,
            config={k: v for k, v in self._config.to_dict().items() if k != "ids"},
            settings=wandb.Settings(
                console="off",  # messages may quote the user's rows
                save_code=False,
                disable_git=True,
                x_disable_meta=True,
                x_save_requirements=False,
                # The system monitor can ask a cloud's metadata server about the machine.
                x_disable_stats=mode == "offline",
                x_disable_machine_info=mode == "offline",
                init_timeout=float(os.environ.get("WANDB_INIT_TIMEOUT", _CONNECT_SECONDS)),
                finish_timeout=_UPLOAD_SECONDS if mode == "online" else _ARTIFACT_SECONDS,
                finish_timeout_raises=True,
            ),
        )

    def _how_to_sync(self) -> str:
        folder = shlex.quote(str(self._run.settings.sync_dir))
        return f"Upload it later, from a machine with a network: wandb sync {folder}"

    def record(self, series: str, values: Mapping[str, float]) -> None:
        if self._run is None or self._failed:
            return
        with self._shielded():
            axis = next((name for name in ("step", "iteration", "round") if name in values), None)
            if axis and series not in self._series:
                self._run.define_metric(f"{series}/{axis}", hidden=True)
                self._run.define_metric(f"{series}/*", step_metric=f"{series}/{axis}")
            self._series.add(series)
            self._run.log({f"{series}/{name}": value for name, value in values.items()})

    def results(self, outcome: Outcome) -> None:
        if self._run is None or self._failed:
            return
        with self._shielded():
            # A stage that was reused recorded nothing as it went.
            for series, points in panels.curves(outcome.metrics).items():
                for point in [] if series in self._series else points:
                    self.record(series, point)
            self._run.log(panels.figures(outcome.metrics))
            self._run.log(panels.media(outcome))
            if self._config.wandb.log_model:
                self._log_artifact("model", [self._output / "model"])
            if self._config.wandb.log_rows:
                self._run.log(panels.examples(outcome))
                self._log_artifact("predictions", [self._output / name for name in _ROW_FILES])

    def close(self, error: BaseException | None) -> None:
        """Finish the run even after a failure, or the next trial in this process would share it."""
        exit_code = int(error is not None)
        if self._run is not None:
            with self._shielded():
                if isinstance(error, Preempted):
                    self._run.mark_preempting()
                advice = self._how_to_sync()
                try:
                    self._run.finish(exit_code=exit_code)
                except TimeoutError:
                    log.warning("W&B did not take all of this run in time. %s", advice)
        with suppress(Exception):
            if error is None:
                self._unfinished.unlink(missing_ok=True)
        with suppress(Exception):
            import wandb

            wandb.teardown(exit_code)  # so that the next job's folders take effect

    def _log_artifact(self, kind: str, paths: list[Path]) -> None:
        import wandb

        artifact = wandb.Artifact(f"{kind}-{self._run.id}", type=kind)
        present = [path for path in paths if path.exists()]
        for path in present:
            if path.is_dir():  # a folder of parts keeps its name beside the other files
                artifact.add_dir(str(path), path.name if len(paths) > 1 else None)
            else:
                artifact.add_file(str(path))
        if present:
            logged = self._run.log_artifact(artifact)
            if not self._run.offline:  # it may be far too large for the last upload
                logged.wait(_ARTIFACT_SECONDS)

    @contextmanager
    def _shielded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._failed:
                log.warning(
                    "W&B failed (%s: %s). The job goes on without it; wandb.mode=disabled "
                    "turns it off.",
                    type(error).__name__,
                    error,
                )
            self._failed = True


@contextmanager
def tracking(config: Config, group: str | None) -> Iterator[Tracker]:
    tracker, mode = Tracker(config), _mode(config)
    if mode == "disabled":
        yield tracker
        return
    folder = Path(config.output).absolute() / "wandb"
    variables = {
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_SILENT": "true",
        "WANDB_CACHE_DIR": str(folder / "cache"),
        "WANDB_DATA_DIR": str(folder / "data"),
    }
    if mode == "offline":
        variables |= {"WANDB_MODE": mode, "WANDB_CONFIG_DIR": str(folder / "config")}
    with restoring(variables), ExitStack() as undo:
        os.environ.update(variables)
        undo.push(lambda kind, error, trace: tracker.close(error))
        tracker.start(mode, group)
        yield tracker


def _mode(config: Config) -> str:
    """Return W&B's mode. WANDB_MODE can make a job send less than its settings say, never more."""
    asked = {config.wandb.mode, os.environ.get("WANDB_MODE")}
    if "disabled" in asked or config.task == "doctor":
        return "disabled"
    return "offline" if asked & {"offline", "dryrun"} else "online"
