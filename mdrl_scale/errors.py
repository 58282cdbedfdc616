"""The errors that a user can mend. The command prints their message with no traceback."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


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


@contextmanager
def few_rows_a_class() -> Iterator[None]:
    """Keep scikit-learn from guessing, once for each tree, that such classes are really numbers.

    It goes by their count alone, and one labelled row a class is usual here.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes", UserWarning)
        yield
