"""An LLM gateway whose workers share each tenant's daily tokens, and bill what was really streamed.

    allotd --config allot.toml &
    gunicorn --preload --workers 4 gateway:app &
    curl -N localhost:8000/acme -d '{"prompt": "tell me a story", "max_tokens": 500}'
    allot invoice show acme "$(date -u +%Y-%m)"
"""

import itertools
import json
import math
import time
from collections.abc import Iterable, Iterator
from wsgiref.types import StartResponse, WSGIEnvironment

import allot

TTL = 5.0  # short, so that a hung worker's tokens soon come back
client = allot.connect()  # before the fork; each worker attaches anew by itself


def model(prompt: list[str]) -> Iterator[str]:
    """Stands in for the provider's stream: it says the prompt three times."""
    for token in prompt * 3:
        time.sleep(0.01)
        yield token


def stream(hold: allot.Hold, prompt: list[str], max_tokens: int) -> Iterator[bytes]:
    used = len(prompt)
    try:
        for token in itertools.islice(model(prompt), max_tokens):
            used += 1
            hold.extend(TTL)
            yield f"{token} ".encode()
    finally:  # also if the caller hangs up
        hold.commit(used)


def app(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
    def refuse(status: str, why: object, *headers: tuple[str, str]) -> list[bytes]:
        respond(status, [("Content-Type", "text/plain; charset=utf-8"), *headers])
        return [f"{why}\n".encode()]

    tenant = environ["PATH_INFO"].strip("/")  # a real gateway takes it from the caller's credentials
    try:
        request = json.load(environ["wsgi.input"])
        prompt, max_tokens = request["prompt"].split(), int(request["max_tokens"])
        if max_tokens < 1:
            raise ValueError("max_tokens must be 1 or more")
        hold = client.reserve(f"tokens/{tenant}", len(prompt) + max_tokens, ttl=TTL, bind_to_process=True)
    except allot.Exhausted as refusal:
        seconds = math.ceil(refusal.retry_after or 1)
        return refuse("429 Too Many Requests", refusal, ("Retry-After", str(seconds)))
    except allot.Unavailable as error:
        return refuse("503 Service Unavailable", error)
    except (allot.Refused, ValueError, LookupError, TypeError, AttributeError) as error:
        return refuse("400 Bad Request", repr(error))
    respond("200 OK", [("Content-Type", "text/plain; charset=utf-8")])
    return stream(hold, prompt, max_tokens)
