"""The application of asgi_test.py. A handler that pauses goes on when the file `go` exists."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.responses import StreamingResponse

import allot
from allot import asgi


async def estimate(request: asgi.Request) -> asgi.Estimate | dict[str, int] | None:
    tenant = request.headers.get("tenant", "acme")
    if request.path == "/health":
        return None
    if request.path == "/priced":
        body = json.loads(await request.body())
        return asgi.Estimate({"jobs": 1, allot.quota_name("spend", tenant): {"out": body["max"]}},
                             {"model": body["model"]})
    return {allot.quota_name(request.headers.get("pool", "tokens"), tenant):
            int(request.headers.get("amount", 40)), "jobs": 1}


app = FastAPI()
app.add_middleware(asgi.QuotaMiddleware, estimate=estimate, ttl=float(os.environ.get("TTL", 600)),
                   wait=float(os.environ.get("WAIT", 0)), max_body_bytes=300_000)


async def pause() -> None:
    while not Path("go").exists():
        await asyncio.sleep(0.01)


@app.get("/health")
def health() -> int:
    return os.getpid()


@app.get("/work")
def work(request: Request, progress: int | None = None, commit: int | None = None, release: bool = False,
         code: int = 200, fail: bool = False) -> Response:
    if progress is not None:
        request.state.allot.progress(progress)
        request.state.allot.progress(0)
    if commit is not None:
        request.state.allot.commit(commit)
    if release:
        request.state.allot.release()
    if fail:
        raise RuntimeError("the handler failed")
    return Response(status_code=code, headers={"X-RateLimit-Limit": "the handler's own"})


@app.get("/stream")
async def stream(request: Request, progress: int | None = None, fail: bool = False) -> Response:
    async def lines() -> AsyncIterator[str]:
        if progress is not None:
            request.state.allot.progress(progress)
        yield f"{os.getpid()}\n"
        await pause()
        if fail:
            raise RuntimeError("the stream failed")
        request.state.allot.commit(30)
        yield "done\n"
    return StreamingResponse(lines())


@app.post("/priced")
async def priced(request: Request) -> Response:
    body = await request.json()
    if "used" in body:
        request.state.allot.commit({"out": body["used"]})
    return Response(await request.body(), body.get("code", 200))


@app.websocket("/socket")
async def echo(socket: WebSocket) -> None:
    await socket.accept()
    async for text in socket.iter_text():
        socket.state.allot.progress(len(text))
        await socket.send_text(text)
