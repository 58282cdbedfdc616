"""`POST /predict`: read a request's JSON, and answer it from a batch."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect

from mdrl_scale.errors import InputError
from mdrl_scale.serve.batches import Batches
from mdrl_scale.serve.held import HeldRun
from mdrl_scale.serve.predicting import Row

PREDICT = "/predict"
_FORM = 'Send {"rows": [{"COLUMN": VALUE, ...}, ...]}.'


@contextmanager
def predict_route(app: FastAPI, held: HeldRun) -> Iterator[None]:
    """Add the route to `app`, and stop its thread at the end."""
    limits, holding = held.config.serve, 0

    def work(requests: Sequence[list[Row]]) -> list[bytes]:
        found = held.predicting(requests)
        return [to_json({"predictions": one}, inf_nan_mode="null") for one in found]

    async def predict(request: Request) -> Response:
        nonlocal holding
        if holding >= limits.max_waiting:
            busy = f"{holding:,} requests are waiting. Try again, or raise serve.max_waiting."
            raise HTTPException(503, busy, {"Retry-After": "1"})
        holding += 1
        try:
            rows = _rows(_parsed(await request.body()), limits.max_rows)
            return Response(await batches.answer(rows), media_type="application/json")
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        except ClientDisconnect:
            raise HTTPException(400, "The request was cut off.") from None
        finally:
            holding -= 1

    with ThreadPoolExecutor(1, "predict") as worker:
        batches = Batches(work, worker)
        # A plain route, since the columns are the model's, and are checked where they are read.
        app.add_route(PREDICT, predict, ["POST"])
        yield


def _parsed(body: bytes) -> Any:
    """Return the JSON, with bounded nesting and with text that is valid Unicode."""
    with suppress(ValueError):
        return from_json(body, cache_strings="keys")
    try:  # Half of an emoji, where a text was cut, becomes `?` as it does in a file.
        mended = json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace")
        return from_json(mended, cache_strings="keys")
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The request is not valid JSON ({error}). {_FORM}") from None


def _rows(body: Any, most: int) -> list[Row]:
    rows = body.get("rows") if isinstance(body, dict) else None
    if not isinstance(rows, list):
        raise InputError(f"The request has no list of rows. {_FORM}")
    if len(rows) > most:
        limit = f"A request may have {most:,} rows, and this has {len(rows):,}."
        raise HTTPException(413, f"{limit} Send fewer at once, or raise serve.max_rows.")
    for place, row in enumerate(rows):
        if not isinstance(row, dict):
            raise InputError(f"rows[{place}] is not an object. {_FORM}")
    return rows
