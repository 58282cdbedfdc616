"""Put the routes of one run behind the guard."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from fastapi import FastAPI

from mdrl_scale.serve.description import describe
from mdrl_scale.serve.guard import Guard
from mdrl_scale.serve.held import HeldRun
from mdrl_scale.serve.live.routes import PUBLIC_PATHS, live_review
from mdrl_scale.serve.predict_route import predict_route

_HEALTH = "/health"


@contextmanager
def serving(held: HeldRun, token: str, on_loopback: bool = True) -> Iterator[Guard]:
    """Yield the ASGI application of a run, and stop its background work at the end."""
    app = FastAPI(title="mdrl-scale", docs_url=None, redoc_url=None)  # those pages load a CDN
    app.openapi = partial(describe, app, held)  # type: ignore[method-assign]

    @app.get(_HEALTH, openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        """Say that the model is loaded and warmed up."""
        return {"status": "ok"}

    with predict_route(app, held), live_review(app, held):
        public = {_HEALTH, *PUBLIC_PATHS}
        yield Guard(app, token, public, on_loopback, held.config.serve.max_bytes)
