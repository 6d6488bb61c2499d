"""A company that sells an LLM API: signups, top-ups, and streamed calls that are billed as they go.

    echo "whsec_$(openssl rand -base64 24)" >webhook-secret
    allotd --config allot.toml &
    gunicorn --preload --workers 4 gateway:app &
    curl localhost:8000/acme/plan -d '{"plan": "starter"}'
    curl localhost:8000/acme/payments -d '{"id": "payment-1", "amount": "10.00"}'
    curl -N localhost:8000/acme/complete -d '{"model": "small", "prompt": "tell me", "max_tokens": 50}'
    allot tenant show acme

A real gateway takes the tenant from the caller's credentials, and a payment from its payment provider.
"""

import itertools
import json
import math
import time
from collections.abc import Iterable, Iterator
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import allot

TTL = 5.0  # short, so that a hung worker's money soon comes back
client = allot.connect()  # before the fork; each worker attaches anew by itself
admin = allot.Admin()


def model(prompt: list[str]) -> Iterator[str]:
    """Stands in for the provider's stream: it says the prompt three times."""
    for token in prompt * 3:
        time.sleep(0.01)
        yield token


def stream(hold: allot.Hold, prompt: list[str], max_tokens: int) -> Iterator[bytes]:
    used = {"input_tokens": len(prompt), "output_tokens": 0}
    try:
        for token in itertools.islice(model(prompt), max_tokens):
            used["output_tokens"] += 1
            hold.progress(used)  # so that it is billed even if this worker is killed
            hold.extend(TTL)
            yield f"{token} ".encode()
    finally:  # also if the caller hangs up
        hold.commit(used)


def complete(tenant: str, request: dict[str, Any]) -> Iterable[bytes]:
    prompt, max_tokens = request["prompt"].split(), int(request["max_tokens"])
    estimate = {"input_tokens": len(prompt), "output_tokens": max_tokens}
    hold = client.reserve({f"spend/{tenant}": estimate, f"requests/{tenant}": 1},
                          dimensions={"model": request["model"]}, ttl=TTL, bind_to_process=True)
    return stream(hold, prompt, max_tokens)


def choose_plan(tenant: str, request: dict[str, Any]) -> Iterable[bytes]:
    return [json.dumps(admin.set_tenant(tenant, plan=request["plan"])).encode()]


def take_payment(tenant: str, request: dict[str, Any]) -> Iterable[bytes]:
    return [json.dumps(admin.add_credit(tenant, request["amount"], key=request["id"])).encode()]


ACTIONS = {"complete": complete, "plan": choose_plan, "payments": take_payment}


def app(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
    def refuse(status: str, why: object, *headers: tuple[str, str]) -> list[bytes]:
        respond(status, [("Content-Type", "text/plain; charset=utf-8"), *headers])
        return [f"{why}\n".encode()]

    try:
        tenant, action = environ["PATH_INFO"].strip("/").split("/")
        body = ACTIONS[action](allot.quota_name(tenant), json.load(environ["wsgi.input"]))
    except allot.Exhausted as refusal:
        retry = [("Retry-After", str(math.ceil(refusal.retry_after)))] if refusal.retry_after else []
        return refuse("429 Too Many Requests", refusal, *retry)
    except (allot.Forbidden, allot.NeverFits) as refusal:
        return refuse("403 Forbidden", refusal)
    except allot.Unavailable as error:
        return refuse("503 Service Unavailable", error)
    except (allot.Error, ValueError, LookupError, TypeError, AttributeError) as error:
        return refuse("400 Bad Request", repr(error))
    respond("200 OK", [("Content-Type", "text/plain; charset=utf-8")])
    return body
