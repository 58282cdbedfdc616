"""The errors that a user can mend. The command prints their message with no traceback."""

import warnings


class MDRLError(Exception):
    """A job cannot go on. The message names the cause and the way out."""


class InputError(MDRLError, ValueError):
    """A file, an array or a setting is refused. The command exits with 2."""


class NoFeatures(InputError):
    """No ordinary column of a table can be learnt from."""


class Preempted(BaseException):
    """A signal asked the job to stop, and its work so far is saved.

    Like `KeyboardInterrupt`, it passes through `except Exception`.
    """


def warn_in_python(message: str, advice: str) -> None:
    """What `Job.warn` is to the command."""
    warnings.warn(f"{message} {advice}", stacklevel=4)
