"""Define the errors that a user can mend. The command prints their message with no traceback."""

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
    """Issue a message and its advice as a Python warning, where the command would log them."""
    warnings.warn(f"{message} {advice}", stacklevel=4)


@contextmanager
def few_rows_a_class() -> Iterator[None]:
    """Silence scikit-learn's warning that classes with few rows each may really be numbers.

    One labelled row a class is usual here, and it would warn once for each tree.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes", UserWarning)
        yield
