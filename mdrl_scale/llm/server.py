"""One call to an OpenAI-compatible server, with its retries. Only this imports `openai`."""

import ipaddress
import json
import math
import os
import random
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from mdrl_scale.config.llm import KEY_VARIABLE
from mdrl_scale.errors import InputError, MDRLError
from mdrl_scale.llm.question import Question
from mdrl_scale.llm.rows import Message
from mdrl_scale.text import printable

_TRIES = 5
_TRIES_IF_LATE = 2  # the server may have charged for an answer that came too late
_FIRST_PAUSE = 0.5  # seconds, doubled at each retry
_LONGEST_PAUSE = 600  # seconds of Retry-After
_CONNECT_SECONDS = 10
_WORTH_RETRYING = (408, 409, 429)  # and any error of the server's own
_KEY_PIECE = 8  # characters of the key, by which a word of a server's message is hidden
_MOST_QUOTED = 300


class RowFailed(Exception):
    """A call brought no answer, though one about another row may. The text says why."""

    def __init__(self, reason: str, status: int | None, tries: int) -> None:
        super().__init__(reason)
        self.status = status  # None if nothing came back
        self.tries = tries  # that such a failure is worth, in all


class Unavailable(MDRLError):
    """The server gives no answers for now."""


@dataclass(frozen=True)
class Reply:
    text: str
    prompt_tokens: int
    completion_tokens: int
    is_cut: bool  # it ended at `llm.max_tokens`


class Server:
    """The server of `llm.url`. Several threads may call it at once."""

    def __init__(self, question: Question) -> None:
        import openai

        self._question, self._settings = question, question.settings
        self._key = _key_from_environment()
        url = self._settings.url
        assert url  # or the client would fall back on a host of its own
        self._client = openai.OpenAI(
            base_url=url,
            api_key=self._key or "none",  # the client needs one, and a local server does not
            max_retries=0,  # its own would neither hold back the other calls nor heed a signal
            timeout=openai.Timeout(self._settings.timeout, connect=_CONNECT_SECONDS),
            # A redirect would take rows to another host, as would a proxy those for this machine.
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, trust_env=not _is_loopback(url)
            ),
        )
        self._options: dict[str, Any] = {
            "response_format": question.response_format,
            "temperature": 0,
            "max_tokens": self._settings.max_tokens,
        }
        self._lock, self._not_before = threading.Lock(), 0.0
        self.requests = 0  # for answers, whether they brought one or not
        self.has_answered = False
        self.halted = threading.Event()  # once it is set, no further request is sent

    def close(self) -> None:
        self.halted.set()
        self._client.close()

    def check(self) -> None:
        """Refuse a wrong address or key, by a request that is free and holds no row."""
        import openai

        try:
            self._client.with_options(timeout=_CONNECT_SECONDS).models.with_raw_response.list()
        except openai.AuthenticationError:
            raise self._wrong_key(401) from None
        except openai.APITimeoutError:  # it may be busy, and a call is more patient
            return
        except openai.APIConnectionError as error:
            raise self._unreachable(self.quoted(error.__cause__ or error)) from None
        except openai.APIError:  # not every server lists its models
            return

    def ask(self, message: Message) -> Reply:
        """Return the reply about one row. Until one has come, drop the options that are refused."""
        options, is_settled = self._options, self.has_answered
        while True:
            try:
                reply = self._with_retries(message, options)
            except RowFailed as failure:
                if failure.status is None and not self.has_answered:
                    raise self._unreachable(str(failure)) from None
                fewer = None if is_settled else _without_refused(options, failure)
                if fewer is None:
                    raise
                options = fewer
            else:
                self._options, self.has_answered = options, True
                return reply

    def quoted(self, words: object) -> str:
        """Return a server's words for a message, less any part of the key, which it may echo."""
        size = min(_KEY_PIECE, len(self._key))
        pieces = {self._key[at : at + size] for at in range(len(self._key) - size + 1)} - {""}

        def hidden(word: re.Match[str]) -> str:
            return "[key]" if any(piece in word[0] for piece in pieces) else word[0]

        return printable(re.sub(r"\S+", hidden, " ".join(str(words).split())), _MOST_QUOTED)

    def _with_retries(self, message: Message, options: dict[str, Any]) -> Reply:
        tried, pause = 0, 0.0
        while True:
            self._wait(pause)
            try:
                return self._request(message, options)
            except RowFailed as failure:
                pause = _FIRST_PAUSE * 2**tried * random.uniform(0.75, 1)
                tried += 1
                if tried >= failure.tries:
                    raise

    def _wait(self, seconds: float) -> None:
        """Wait so long, and for as long as the server has asked any call to."""
        end = time.monotonic() + seconds
        while not self.halted.wait(max(0, max(end, self._not_before) - time.monotonic())):
            if time.monotonic() >= self._not_before:
                return
        raise Unavailable("The job has stopped asking.")

    def _request(self, message: Message, options: dict[str, Any]) -> Reply:
        import openai

        messages: Any = [
            {"role": "system", "content": self._question.prompt},
            {"role": "user", "content": message},
        ]
        with self._lock:
            self.requests += 1
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=str(self._settings.model), messages=messages, **options
            )
        except openai.APIStatusError as error:
            raise self._refusal(error.response) from None
        except openai.APITimeoutError:
            reason = f"no answer within llm.timeout={self._settings.timeout:g} s"
            raise RowFailed(reason, None, _TRIES_IF_LATE) from None
        except openai.APIError as error:
            raise RowFailed(self.quoted(error.__cause__ or error), None, _TRIES) from None
        try:
            return _reply_in(json.loads(response.content))
        except (ValueError, LookupError, TypeError, AttributeError):
            reason = f"a reply that is no chat completion: {self.quoted(response.text)}"
            raise RowFailed(reason, response.status_code, tries=1) from None

    def _refusal(self, response: Any) -> Exception:
        """Return the error for a status other than success, and note how long it says to wait."""
        status, url = response.status_code, self._settings.url
        if status in (401, 403):
            return self._wrong_key(status)
        if status < 400:
            return InputError(
                f"{url} redirects to another address, and rows are sent only to llm.url. Set that "
                "to the server's own address."
            )
        reason = f"status {status}: {self.quoted(response.text)}"
        if status in (404, 405):
            return InputError(
                f"{url} has no model {self._settings.model!r}, or no chat API ({reason}). Check "
                "llm.model, and llm.url, which usually ends in /v1."
            )
        seconds = _retry_after(response.headers.get("retry-after", ""))
        if seconds > _LONGEST_PAUSE:
            return Unavailable(f"{url} asks for a pause of {seconds / 60:,.0f} minutes.")
        with self._lock:
            self._not_before = max(self._not_before, time.monotonic() + seconds)
        return RowFailed(
            reason, status, _TRIES if status >= 500 or status in _WORTH_RETRYING else 1
        )

    def _wrong_key(self, status: int) -> InputError:
        # The server's own words are left out, as they often hold the ends of the key.
        fault = "refuses the key" if self._key else "needs a key"
        return InputError(
            f"{self._settings.url} {fault} (status {status}). Put a key that may use "
            f"{self._settings.model} in the environment variable {KEY_VARIABLE}."
        )

    def _unreachable(self, reason: str) -> InputError:
        return InputError(
            f"The LLM at {self._settings.url} cannot be reached ({reason}). Start its server, or "
            "correct llm.url."
        )


def _key_from_environment() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]*", key):  # the HTTP library's own complaint would quote it
        raise InputError(f"{KEY_VARIABLE} holds a space or a character that no key has.")
    return key


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost"


def _without_refused(options: dict[str, Any], failure: RowFailed) -> dict[str, Any] | None:
    """Return the options less the one that may have caused the failure, or None if none may have.

    Servers word their refusals freely, so the schema is suspected where no option is named.
    """
    if failure.status not in (400, 422, 500, 501):
        return None
    named = (name for name in options if name in str(failure))
    if (refused := next(named, "response_format")) not in options:
        return None
    fewer = {name: value for name, value in options.items() if name != refused}
    if refused == "max_tokens":  # the newer name of the same limit
        fewer["max_completion_tokens"] = options[refused]
    return fewer


def _retry_after(header: str) -> float:
    """Return the seconds in a Retry-After header, which may hold a date. Anything else is 0."""
    with suppress(ValueError):
        return seconds if math.isfinite(seconds := float(header)) else 0
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0


def _reply_in(body: Any) -> Reply:
    choice, usage = body["choices"][0], body.get("usage") or {}
    text = choice["message"].get("content")
    counts = (usage.get(name) for name in ("prompt_tokens", "completion_tokens"))
    prompt, completion = (count if isinstance(count, int) else 0 for count in counts)
    is_cut = choice.get("finish_reason") == "length"
    return Reply(text if isinstance(text, str) else "", prompt, completion, is_cut)
