"""The routes of the live review. They are plain functions, so none holds up /predict."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, Field

from mdrl_scale.review.page import live_page
from mdrl_scale.serve.held import HeldRun
from mdrl_scale.serve.live.review import LiveReview
from mdrl_scale.store.atomic import plain

PUBLIC_PATHS = ("/",)  # the empty page, which holds nothing of the run

_Name = Annotated[str, Field(pattern=r"^[^\p{Cc}]+$", max_length=100)]


class Visit(BaseModel):
    who: _Name = "anyone"
    seat: _Name | None = None  # one person's several tabs each hold a row
    audit: bool = False  # the next question must be an audit row
    renew: bool = False

    @property
    def place(self) -> str:
        return self.seat or self.who


class Answer(Visit):
    key: _Name
    ticket: Annotated[str, Field(max_length=100_000)]
    label: Annotated[str, Field(max_length=10_000)] | None


class Undoing(Visit):
    key: _Name
    undoes: _Name


@contextmanager
def live_review(app: FastAPI, held: HeldRun) -> Iterator[None]:
    """Add the review's routes to `app`, and stop its background work at the end."""
    with closing(LiveReview(held)) as review:
        app.include_router(_routes(review), include_in_schema=False)
        app.exception_handler(RequestValidationError)(_refusal)
        yield


def _refusal(request: Request, error: RequestValidationError) -> JSONResponse:
    """Name the field at fault. FastAPI's own reply repeats its value, which may not encode."""
    fault = error.errors()[0]
    return JSONResponse({"detail": f"`{fault['loc'][-1]}`: {fault['msg']}."}, 422)


def _routes(review: LiveReview) -> APIRouter:
    router, shell = APIRouter(), live_page()

    def reply(visit: Visit, **more: Any) -> JSONResponse:
        state = review.state(visit.who, visit.place, visit.renew)
        return JSONResponse(plain({"state": state, **more}))

    @router.get("/")
    def empty_page() -> HTMLResponse:
        return HTMLResponse(shell)

    @router.post("/review/state")
    def state(visit: Visit) -> JSONResponse:
        return reply(visit)

    @router.post("/review/page")
    def page(visit: Visit) -> JSONResponse:
        with review.desk() as desk:
            return reply(visit, page=desk.page(visit.who))

    @router.post("/review/next")
    def next_question(visit: Visit) -> JSONResponse:
        with review.desk() as desk:
            return reply(visit, question=desk.next_question(visit.place, visit.audit))

    @router.post("/review/answers")
    def answer(sent: Answer) -> JSONResponse:
        with review.desk() as desk:
            desk.answer(sent.key, sent.who, sent.ticket, sent.label)
            return reply(sent, question=desk.next_question(sent.place, sent.audit))

    @router.post("/review/undo")
    def undo(sent: Undoing) -> JSONResponse:
        with review.desk() as desk:
            desk.undo(sent.key, sent.who, sent.place, sent.undoes)
            return reply(sent)

    @router.post("/review/file")
    def answers_file() -> dict[str, str]:
        with review.desk() as desk:
            name = f"answers-live-{datetime.now():%Y%m%d-%H%M%S}.csv"
            return {"name": name, "text": desk.answers_file()}

    @router.post("/review/run")
    def run_again(visit: Visit) -> JSONResponse:
        review.run_again()
        return reply(visit)

    return router
