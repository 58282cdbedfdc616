"""Refuse a request that lacks the token, comes from another site, or is too large."""

import hmac
import re
from collections.abc import Collection
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# On any port, since a tunnel may end on another than the server's
_LOOPBACK_HOST = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?")
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"content-security-policy", b"frame-ancestors 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
]


@dataclass(frozen=True)
class Guard:
    """ASGI middleware that judges each request by its headers, before any of its body is read."""

    app: ASGIApp
    token: str
    public_paths: Collection[str]  # which can be read without the token
    on_loopback: bool
    max_bytes: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        received = 0

        async def receive_counting() -> Message:  # a body in chunks declares no length
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        try:
            self._check(scope)
        except HTTPException as refusal:
            answer = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            return await answer(scope, receive, send_with_headers)
        await self.app(scope, receive_counting, send_with_headers)

    def _check(self, scope: Scope) -> None:
        headers = dict(scope["headers"])
        host, origin = headers.get(b"host", b"").lower(), headers.get(b"origin")
        # A site can point its own name at 127.0.0.1, and is then no other origin to the browser.
        if self.on_loopback and not _LOOPBACK_HOST.fullmatch(host):
            raise HTTPException(403, "This server answers only as localhost or 127.0.0.1.")
        if origin is not None and origin.lower() not in (b"http://" + host, b"https://" + host):
            raise HTTPException(403, "This server takes no requests from other sites.")
        is_public = scope["method"] in ("GET", "HEAD") and scope["path"] in self.public_paths
        if not is_public and not self._has_token(headers.get(b"authorization", b"")):
            advice = "Send the server's token, in the header `Authorization: Bearer TOKEN`."
            raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})
        self._check_size(int(headers.get(b"content-length", 0)))

    def _has_token(self, authorization: bytes) -> bool:
        scheme, _, given = authorization.partition(b" ")
        is_right = hmac.compare_digest(given.strip(), self.token.encode())
        return is_right and scheme.lower() == b"bearer"

    def _check_size(self, size: int) -> None:
        if size > self.max_bytes:
            limit = f"A request may have {self.max_bytes:,} bytes at most."
            raise HTTPException(413, f"{limit} Send fewer rows at once, or raise serve.max_mb.")
