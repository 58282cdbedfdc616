"""The exit statuses of a job, and the messages that say what went wrong."""

import errno
import re
import sys
import traceback
from contextlib import suppress
from pathlib import Path

from mdrl_scale.config.addresses import by_address, redacted
from mdrl_scale.errors import InputError, MDRLError
from mdrl_scale.text import printable

FAILED = 1
REFUSED = 2
PREEMPTED = 75  # EX_TEMPFAIL: try again later
INTERRUPTED = 130


def status_of(error: BaseException) -> int:
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    return REFUSED if isinstance(error, InputError) else FAILED


def report(error: BaseException, *, where: str = "", error_file: str | None = None) -> None:
    """Print `error`, with a traceback only if the user cannot mend it."""
    message = _advice(error)
    trace = "" if message else "".join(traceback.format_exception(error))
    message = redacted(by_address(message or f"{where}{type(error).__name__}: {error}"))
    say(f"{redacted(trace)}mdrl-scale: {message}")
    if error_file is not None:
        with suppress(OSError):
            Path(error_file).write_text(message, encoding="utf-8", errors="replace")


def say(text: str) -> None:
    """Print to standard error in one write, so that the lines of several ranks do not mix."""
    sys.stderr.write("".join(f"{printable(line)}\n" for line in text.split("\n")))
    sys.stderr.flush()


def _advice(error: BaseException) -> str | None:
    """Return the message for an error that the user can mend, or None for any other."""
    if isinstance(error, MDRLError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted. The same command goes on from the last finished stage."
    if isinstance(error, MemoryError):
        return (
            f"Out of memory ({error or 'no size given'}). Ask for more, spread the job over more "
            "nodes, or set memory_gb to what is really free."
        )
    if isinstance(error, OSError) and _disk_is_full(error):
        return (
            f"The disk is full, or a quota is reached ({error}). Free some space, or point "
            "output= or cache= at a larger disk. The same command goes on from the last "
            "finished stage."
        )
    if isinstance(error, OSError) and error.filename and error.errno in (errno.EACCES, errno.EROFS):
        return f"Cannot use {error.filename}: {error.strerror}."
    return None


def _disk_is_full(error: OSError) -> bool:
    # numpy reports a short write in words, with no errno.
    words = re.search(r"\d+ requested and \d+ written|No space left|quota exceeded", str(error))
    return bool(words) or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
