"""Keep a desk open for the served run, and replace both when the folder has a new run."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from fastapi import HTTPException

from mdrl_scale.errors import InputError, MDRLError, Preempted
from mdrl_scale.labels.reviews.journal import Journal
from mdrl_scale.report.wording import WORDING
from mdrl_scale.review.live.learner import Learner
from mdrl_scale.runtime.job import Job, log
from mdrl_scale.serve.held import HeldRun
from mdrl_scale.serve.live.desk import LEASES, Desk
from mdrl_scale.serve.live.full_run import FullRun, run_settings, whole_settings, working_folder
from mdrl_scale.serve.live.leases import Leases
from mdrl_scale.serve.live.rows import Outdated, ShownRows
from mdrl_scale.serve.live.tickets import Tickets
from mdrl_scale.store import content_key

NOTES = ".live"  # in the run folder. Nothing in it is needed once all answers have arrived
_LOOK_EVERY = 0.5  # seconds
_LAST_SECONDS = 5  # for a reading of the data to notice that the server stops
_LOADING = "loading", "The server is reading the rows. The review opens in a moment."
_NO_FOLDER = (
    "A review needs a run folder on the server's own disk, to keep the answers in. Start the "
    "server with such a folder as `model`."
)


class LiveReview:
    """The review of a server. Its own thread does all that is slow, so no request waits for it."""

    def __init__(self, held: HeldRun) -> None:
        self._held, self._turn, self._stop = held, threading.RLock(), threading.Event()
        self._desk: Desk | None = None
        self._status: tuple[str, str | None] = (
            _LOADING if held.folder else ("unavailable", _NO_FOLDER)
        )
        self._about: dict[str, Any] = {}  # the desk's model
        self._run: FullRun | None = None
        self._run_helps = False  # a full run would improve the model, or mend the review
        self._run_error: str | None = None
        self._run_refusal: str | None = None
        self._watcher = threading.Thread(target=self._watch, args=[held.folder], daemon=True)
        if held.folder:
            self._seen = _finished(held.folder)
            self._watcher.start()

    @contextmanager
    def desk(self) -> Iterator[Desk]:
        """Yield the desk to one request at a time, or answer 503 while there is none."""
        with self._turn:
            if self._desk is None:
                raise HTTPException(503, self._status[1])
            yield self._desk

    def state(self, who: str, seat: str, renew: bool = False) -> dict[str, Any]:
        """Return all that the page says beside a question. `renew` extends the seat's lease."""
        with self._turn:
            run = {
                "running": self._run is not None,
                "offered": self._run_helps and not self._run_refusal,
                "refusal": self._run_refusal,
                "error": self._run_error,
            }
            state = {"status": self._status[0], "message": self._status[1], "run": run}
            if self._desk is None:
                return state
            if renew:
                self._desk.renew(seat)
            return state | self._about | self._desk.state(who, seat)

    def run_again(self) -> None:
        """Start a full run, unless one is under way."""
        with self._turn:
            folder, model = self._held.folder, self._held.model
            if folder is None or not self._run_helps:
                raise HTTPException(409, self._status[1])
            if self._run is not None:
                return
            try:
                config = whole_settings(folder, model, self._held.config.trust_code)
                self._run = FullRun(config, working_folder(model), folder / NOTES / "error.txt")
            except (InputError, OSError) as error:
                raise HTTPException(409, str(error)) from None
            self._run_error = None

    def close(self) -> None:
        self._stop.set()
        if self._watcher.is_alive():
            self._watcher.join(_LAST_SECONDS)
        with self._turn:
            if self._run is not None:
                self._run.close()
            self._close_desk("The server is stopping.")

    def _watch(self, folder: Path) -> None:
        """Open the review, and then follow each run that ends in the folder, whoever started it."""
        is_settled = self._open(folder)
        while not self._stop.wait(_LOOK_EVERY):
            # Asked first, so that a run counts as under way until its model is served.
            ended = self._run if self._run and self._run.has_ended else None
            if (finished := _finished(folder)) not in (None, self._seen):
                self._seen = finished
                is_settled &= not self._reload()
            if not is_settled:
                is_settled = self._open(folder)
            if ended:
                with self._turn:
                    self._run, self._run_error = None, ended.error() or self._run_error
                ended.close()

    def _reload(self) -> bool:
        """Serve the folder's new model, and return whether that worked."""
        try:
            self._held.reload()
        except Exception as error:
            self._run_error = _told(error)
            return False
        self._run_error = None
        return True

    def _open(self, folder: Path) -> bool:
        """Open a desk for the served model. Return False if that is worth trying again soon."""
        try:
            if self._desk is None:
                Journal(folder).close()  # before the data is read in vain
        except InputError as error:
            self._close_desk(str(error))
            return False
        try:
            self._replace_desk(folder)
        except Preempted:
            pass
        except Outdated as error:
            self._close_desk(str(error), run_helps=True)
        except Exception as error:  # /predict must go on, whatever becomes of the review
            way_out = "Mend that and start the server again, or run the job from the command line."
            self._close_desk(f"The review cannot be opened. {_told(error)} {way_out}")
        return True

    def _replace_desk(self, folder: Path) -> None:
        """Prepare a desk while people still use the old one, and then put it in its place."""
        model, notes = self._held.model, folder / NOTES
        config = run_settings(folder, model)
        if not config.review.remember:
            raise InputError("With review.remember=false, no run would use its answers.")
        notes.mkdir(exist_ok=True)
        try:
            self._run_refusal = None
            whole_settings(folder, model, self._held.config.trust_code)
        except InputError as error:
            self._run_refusal = str(error)
        try:
            learner = Learner.open(folder, model)
        except InputError as error:
            raise Outdated(error) from None
        cache, data = Path(config.cache or folder / "stages"), config.data
        job = Job(self._held.job.device, config.seed, cache=cache, stop=self._stop)
        job = replace(job, logs_warnings=False)  # the run gave them
        rows = ShownRows(learner.rows, Leases(notes / LEASES).all, config, model, job)
        subject = content_key(data.path or data.edges, data.label_columns, data.target)
        tickets, words = Tickets(notes / "secret", subject), WORDING[model.target.name]
        with self._turn:
            self._close_desk(_LOADING[1])
            if self._stop.is_set():
                return
            with ExitStack() as stack:
                # A run on changed rows starts a new journal, so it is opened anew.
                journal = stack.enter_context(closing(Journal(folder)))
                self._desk = Desk(learner, rows, journal, tickets, notes)
                stack.pop_all()
            self._status, self._run_helps = ("ready", None), True
            self._about = {
                "edition": content_key(model.about["run_key"], self._seen),
                "measure": {"name": words.name, "isShare": model.target.measures.lowest == 0},
            }

    def _close_desk(self, reason: str, run_helps: bool = False) -> None:
        with self._turn:
            if self._desk is not None:
                self._desk.close()
            self._desk, self._status, self._run_helps = None, ("unavailable", reason), run_helps


def _finished(folder: Path) -> int | None:
    """Return when the folder's last run ended, or None while one is writing its results."""
    try:
        return (folder / "metrics.json").stat().st_mtime_ns
    except OSError:
        return None


def _told(error: Exception) -> str:
    """Return an error's message. One that the user cannot mend is also logged with its trace."""
    if isinstance(error, MDRLError | OSError):
        return str(error)
    log.error("The live review failed.", exc_info=error)
    return f"{type(error).__name__}: {error}."
