"""Put the routes of one run behind the guard."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import FastAPI

from mdrl_scale.serve.guard import Guard
from mdrl_scale.serve.held import HeldRun
from mdrl_scale.serve.live.routes import PUBLIC_PATHS, live_review

_HEALTH = "/health"


@contextmanager
def serving(held: HeldRun, token: str, on_loopback: bool = True) -> Iterator[Guard]:
    """Yield the ASGI application of a run, and stop its background work at the end."""
    app = FastAPI(title="mdrl-scale", docs_url=None, redoc_url=None)  # those pages load a CDN

    @app.get(_HEALTH)
    async def health() -> dict[str, str]:
        """Say that the model is loaded and warmed up."""
        return {"status": "ok"}

    with live_review(app, held):
        public = {_HEALTH, *PUBLIC_PATHS}
        yield Guard(app, token, public, on_loopback, held.config.serve.max_bytes)
