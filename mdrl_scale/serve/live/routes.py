"""The routes of the live review."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import FastAPI

from mdrl_scale.serve.held import HeldRun

PUBLIC_PATHS = ("/",)  # the empty page, which holds nothing of the run


@contextmanager
def live_review(app: FastAPI, held: HeldRun) -> Iterator[None]:
    """Add the review's routes to `app`, and stop its background work at the end."""
    yield
