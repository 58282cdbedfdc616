"""Leave the process's environment as it was found."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


@contextmanager
def restoring(names: Iterable[str]) -> Iterator[None]:
    """On leaving, give these environment variables their earlier values, or unset them again."""
    earlier = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in earlier.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
