"""Middleware that holds quota for each request of an ASGI application, such as FastAPI's.

    app.add_middleware(QuotaMiddleware, estimate=lambda request: {"requests": 1})
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

from allot._client import Amount, Client
from allot._http import limit_headers, refusal_code, refusal_headers
from allot._outcomes import Error
from allot._request_hold import RequestHold, Reserver

__all__ = ["Estimate", "QuotaMiddleware", "Request", "RequestHold"]

_Scope = MutableMapping[str, Any]
_Message = MutableMapping[str, Any]
_Receive = Callable[[], Awaitable[_Message]]
_Send = Callable[[_Message], Awaitable[None]]
_Application = Callable[[_Scope, _Receive, _Send], Awaitable[None]]

_RESPONSE_STARTS = ("http.response.start", "websocket.accept", "websocket.http.response.start")


@dataclass(frozen=True, slots=True)
class Estimate:
    """The most that a request can use of each quota, and the dimensions that choose a budget's prices."""

    amounts: Mapping[str, Amount]
    dimensions: Mapping[str, str] | None = None


_Estimated = Estimate | Mapping[str, Amount] | None


class _TooLarge(Exception):
    pass


class _Disconnected(Exception):
    pass


class Request:
    """What an estimate is made from."""

    def __init__(self, scope: _Scope, receive: _Receive, max_body_bytes: int) -> None:
        self.scope = scope
        self.method: str = scope.get("method", "GET")
        self.path: str = scope["path"]
        self._receive = receive
        self._max_body_bytes = max_body_bytes
        self._body: bytes | None = None if scope["type"] == "http" else b""
        self._replay: _Message | None = None

    @cached_property
    def headers(self) -> Mapping[str, str]:
        """By names in lower case. Of a repeated header this has the first, as Starlette gives a handler."""
        return {name.decode("latin-1").lower(): value.decode("latin-1")
                for name, value in reversed(list(self.scope["headers"]))}

    async def body(self) -> bytes:
        """The whole body, which the handler can still read."""
        if self._body is None:
            self._body = await self._read_body()
            self._replay = {"type": "http.request", "body": self._body, "more_body": False}
        return self._body

    async def _read_body(self) -> bytes:
        body = bytearray()
        while True:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise _Disconnected
            body += message.get("body", b"")
            if len(body) > self._max_body_bytes:
                raise _TooLarge
            if not message.get("more_body"):
                return bytes(body)

    async def _receive_again(self) -> _Message:
        replay, self._replay = self._replay, None
        return replay or await self._receive()


def _encoded(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode()) for name, value in headers.items()]


async def _refuse(scope: _Scope, send: _Send, code: int, status: str, headers: dict[str, str]) -> None:
    prefix = "websocket." if scope["type"] == "websocket" else ""
    if prefix and "websocket.http.response" not in (scope.get("extensions") or {}):
        await send({"type": "websocket.close"})
        return
    # Only the status, since the quota that refused may be a pool that is none of the caller's business.
    body = json.dumps({"status": status}).encode()
    headers = headers | {"content-type": "application/json", "content-length": str(len(body))}
    await send({"type": f"{prefix}http.response.start", "status": code, "headers": _encoded(headers)})
    await send({"type": f"{prefix}http.response.body", "body": body})


class QuotaMiddleware:
    """Reserves what `estimate` gives before the handler runs, and settles when the handler has ended.

    `estimate` may be async. It gives the amount of each quota, an Estimate, or None to let the request pass.
    The handler finds its RequestHold in `request.state.allot`. If it reports nothing, the estimate is spent,
    unless there is no response or its status is `refund_from` or more.
    """

    def __init__(self, app: _Application, *,
                 estimate: Callable[[Request], _Estimated | Awaitable[_Estimated]],
                 client: Client | None = None, ttl: float | timedelta = 30.0, wait: float | timedelta = 0.0,
                 refund_from: int = 500, max_body_bytes: int = 1 << 20) -> None:
        self.app = app
        self._estimate = estimate
        self._reserver = Reserver(client, ttl, wait)
        self._refund_from = refund_from
        self._max_body_bytes = max_body_bytes

    async def __call__(self, scope: _Scope, receive: _Receive, send: _Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            return await self.app(scope, receive, send)
        request = Request(scope, receive, self._max_body_bytes)
        try:
            hold = await self._reserve(request)
        except _Disconnected:
            return
        except _TooLarge:
            return await _refuse(scope, send, 413, "too_large", {})
        except Error as error:
            return await _refuse(scope, send, refusal_code(error), error.status, refusal_headers(error))
        if hold is None:
            return await self.app(scope, request._receive_again, send)
        await self._serve(request, send, hold)

    async def _reserve(self, request: Request) -> RequestHold | None:
        estimate = self._estimate(request)
        if inspect.isawaitable(estimate):
            estimate = await estimate
        if estimate is None:
            return None
        if isinstance(estimate, Estimate):
            return await self._reserver.reserve(estimate.amounts, estimate.dimensions)
        if isinstance(estimate, Mapping):
            return await self._reserver.reserve(estimate, None)
        raise TypeError("an estimate is a mapping of quotas to amounts, an Estimate, or None")

    async def _serve(self, request: Request, send: _Send, hold: RequestHold) -> None:
        code: int | None = None

        async def send_with_headers(message: _Message) -> None:
            nonlocal code
            if message["type"] in _RESPONSE_STARTS:
                code = message.get("status", 101)
                ours = dict(_encoded(limit_headers(hold.limits)))
                theirs = [each for each in message.get("headers") or () if each[0].lower() not in ours]
                message = {**message, "headers": [*theirs, *ours.items()]}
            elif message["type"] == "websocket.close" and code is None:
                code = 403
            await send(message)

        try:
            request.scope.setdefault("state", {})["allot"] = hold
            await self.app(request.scope, request._receive_again, send_with_headers)
        finally:
            # Nothing here awaits, so a cancelled request settles too.
            try:
                self._settle(hold, code)
            finally:
                hold.close()

    def _settle(self, hold: RequestHold, code: int | None) -> None:
        first = hold.amounts[0]
        if hold.reported is not None:
            hold.commit(*hold.reported)
        elif code is None or code >= self._refund_from:
            hold.release()
        elif code >= 400 and isinstance(first, Mapping):
            # A bad request counts against rates, but an invoice must not show usage for it.
            hold.commit(dict.fromkeys(first, 0))
        else:
            hold.commit()
