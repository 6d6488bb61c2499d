"""A hook for the LiteLLM proxy that charges each call to its tenant's budget. Only this module needs LiteLLM.

    hook = BudgetHook()  # in budgets.py; the proxy's config then has `callbacks: [budgets.hook]`
"""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from datetime import timedelta
from functools import cached_property
from operator import attrgetter
from typing import Any

import litellm  # type: ignore[import]
from fastapi import HTTPException  # type: ignore[import]
from litellm.integrations.custom_logger import CustomLogger  # type: ignore[import]

from allot import _tokens
from allot._client import Amount, Client
from allot._http import limit_headers, refusal_code, refusal_headers
from allot._name import quota_name
from allot._outcomes import Error, Forbidden, Invalid
from allot._request_hold import RequestHold, Reserver

__all__ = ["BudgetHook"]

_GENERATING = ("completion", "acompletion", "text_completion", "atext_completion")
_EMBEDDING = ("embeddings", "embedding", "aembedding")
# Each lets a caller change the model, the prompt or the limits after the estimate, or hide the usage.
_OVERRIDES = ("extra_body", "fallbacks", "context_window_fallbacks", "content_policy_fallbacks",
              "router_settings_override", "user_config", "model_list", "prompt_id", "complete_response")
_CLIENT_CLOSED_REQUEST = 499
_CALL_ID = "allot_call_id"


def _count_text(text: str) -> int:
    # With no model, LiteLLM uses the tokenizer that it ships with, and downloads none.
    return int(litellm.token_counter(text=text)) if text else 0


def _texts(value: object) -> Iterator[str]:
    """What a model reads or writes in messages, deltas and prompts."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif value is not None:
        for field in ("delta", "message", "text", "content", "reasoning_content", "refusal", "tool_calls",
                      "function_call", "function", "arguments"):
            yield from _texts(value.get(field) if isinstance(value, Mapping) else getattr(value, field, None))


def _is_blank(choice: object) -> bool:
    delta = getattr(choice, "delta", None)
    return not getattr(choice, "text", None) and not (delta and any(delta.model_dump().values()))


def _ask_for_usage(data: dict[str, Any]) -> bool:
    """Makes a stream end with its usage, and says whether the caller wanted that."""
    options = data.get("stream_options")
    options = options if isinstance(options, dict) else {}
    data["stream_options"] = options | {"include_usage": True}
    # Where it was the proxy that asked, it would strip a text completion's usage before any hook saw it.
    proxy_asked = data.pop("_litellm_strip_stream_usage", False)
    return options.get("include_usage") is True and not proxy_asked


def _context_tokens(model: object, team_id: str | None) -> int | None:
    """Refuses a model that the proxy lacks, so that callers cannot fill the daemon's table of prices."""
    from litellm.proxy.proxy_server import llm_router  # type: ignore[import]

    if not isinstance(model, str) or "," in model:
        raise Invalid("a call must name one model")
    group = llm_router and llm_router.registry().group(model, include_hidden=True, team_id=team_id)
    if not group:
        raise Invalid("there is no such model")
    return int(group.max_input_tokens or 0) or None


class _Call:
    """One request's hold, and what is known of its usage."""

    def __init__(self, hold: RequestHold, request: Mapping[str, Any], meters: tuple[str, str]) -> None:
        self.hold = hold
        self.streaming = False
        self.hides_usage = False
        self.output_tokens = 0
        self._prompt = [request.get(field) for field in ("messages", "prompt", "input")]
        self._meters = meters
        self._reported: dict[str, int] = {}

    @cached_property
    def input_tokens(self) -> int:
        return sum(map(_count_text, _texts(self._prompt)))

    def counted(self) -> dict[str, int]:
        """Our own count, for a call whose provider has not given one. It never passes the estimate."""
        most = self.hold.amounts[0]
        assert isinstance(most, Mapping)
        counts = zip(self._meters, (self.input_tokens, self.output_tokens))
        return {meter: min(count, most[meter]) for meter, count in counts if meter in most}

    def read(self, response: object) -> None:
        """Takes a whole response or a chunk."""
        usage = getattr(response, "usage", None)
        counts = (getattr(usage, field, None) for field in ("prompt_tokens", "completion_tokens"))
        self._reported.update((meter, count) for meter, count in zip(self._meters, counts) if count)
        if self.streaming or self._meters[1] not in self._reported:
            self.output_tokens += sum(map(_count_text, _texts(getattr(response, "choices", None))))
            self.hold.progress(self.counted())

    def finish(self) -> None:
        is_whole = len(self._reported) == len(self._meters)
        self.hold.commit(self._reported if is_whole else self.counted() | self._reported)

    def cut_short(self) -> None:
        """What a provider has reported by now may be only for its first token."""
        if not self.hold.ended:
            self.hold.commit({meter: max(count, self._reported.get(meter, 0))
                              for meter, count in self.counted().items()})

    def fail(self) -> None:
        if self.hold.reported is None:
            self.hold.release()
        else:
            self.cut_short()


class BudgetHook(CustomLogger):  # type: ignore[misc]
    """Reserves the most that a call can cost, and commits what it used.

    `tenant` is given the key that the proxy has authenticated, and nothing else of the request. Each of
    `per_call` gives one unit to a call. Call types that have no estimate are refused, unless in `unbilled`.
    """

    def __init__(self, *, tenant: Callable[[Any], str | None] = attrgetter("team_id"),
                 budget: str = "spend/{tenant}", per_call: Collection[str] = (),
                 input_meter: str = "input_tokens", output_meter: str = "output_tokens",
                 default_max_tokens: int = 4096, template_tokens: int = 1024, unbilled: Collection[str] = (),
                 client: Client | None = None, ttl: float | timedelta = 30.0,
                 wait: float | timedelta = 0.0) -> None:
        super().__init__()
        if isinstance(per_call, str) or isinstance(unbilled, str):
            raise TypeError("per_call and unbilled are lists of names")
        if default_max_tokens < 1 or template_tokens < 0 or input_meter == output_meter:
            raise Invalid("default_max_tokens must be positive, template_tokens not negative, "
                          "and the meters different")
        self._tenant = tenant
        self._budget = budget
        self._per_call = tuple(per_call)
        self._meters = (input_meter, output_meter)
        self._default_max_tokens = default_max_tokens
        self._template_tokens = template_tokens
        self._unbilled = frozenset(unbilled)
        self._reserver = Reserver(client, ttl, wait)
        self._calls: dict[str, _Call] = {}

    async def async_pre_call_hook(self, user_api_key_dict: Any, cache: object, data: dict[str, Any],
                                  call_type: str) -> dict[str, Any]:
        if call_type in self._unbilled:
            return data
        try:
            hold = await self._reserve(user_api_key_dict, data, call_type)
        except Error as error:
            # The daemon's messages name quotas and sockets, which are none of the caller's business.
            ours = "status" not in vars(error)
            raise HTTPException(refusal_code(error), f"{error.status}: {error}" if ours else error.status,
                                refusal_headers(error)) from None
        call = _Call(hold, data, self._meters)
        self._track(call, data)
        if data.get("stream") and call_type in _GENERATING:
            call.hides_usage = not _ask_for_usage(data)
            await asyncio.to_thread(call.counted)  # A long prompt would block the loop at the first chunk.
        return data

    async def async_post_call_response_headers_hook(self, data: dict[str, Any],
                                                    **others: object) -> dict[str, str]:
        call = self._find(data)
        return {} if call is None else limit_headers(call.hold.limits)

    async def async_post_call_success_hook(self, data: dict[str, Any], user_api_key_dict: object,
                                           response: object) -> None:
        if call := self._find(data):
            call.read(response)
            call.finish()

    async def async_post_call_failure_hook(self, request_data: dict[str, Any], original_exception: Exception,
                                           **others: object) -> None:
        call = self._find(request_data)
        if call is None:
            return
        if getattr(original_exception, "status_code", None) == _CLIENT_CLOSED_REQUEST:
            call.cut_short()
        else:
            call.fail()

    async def async_post_call_streaming_iterator_hook(self, user_api_key_dict: object,
                                                      response: AsyncIterator[Any],
                                                      request_data: dict[str, Any]) -> AsyncIterator[Any]:
        call = self._find(request_data)
        if call is None:
            async for chunk in response:
                yield chunk
            return
        call.streaming = True
        last = None
        try:
            async for chunk in response:
                call.read(chunk)
                if last is not None:
                    yield last
                choices = getattr(chunk, "choices", None) or []
                # Many clients hang up at a finish_reason, so it waits for the usage that follows it.
                last = chunk if any(choice.finish_reason for choice in choices) else None
                if call.hides_usage and getattr(chunk, "usage", None):
                    chunk.usage = None
                    if all(map(_is_blank, choices)):
                        continue
                if last is None:
                    yield chunk
            call.finish()
        except Exception:
            call.fail()
            raise
        finally:
            call.streaming = False
            call.cut_short()
        if last is not None:
            yield last

    async def _reserve(self, key: Any, data: dict[str, Any], call_type: str) -> RequestHold:
        tenant = self._tenant(key)
        if not tenant:
            raise Forbidden("this key belongs to no tenant")
        if call_type not in _GENERATING + _EMBEDDING:
            raise Forbidden(f"calls of the type {call_type} cannot be charged to a budget")
        # The proxy adds fallbacks of its own to `data`, so this looks at what the caller sent.
        sent = (data.get("proxy_server_request") or {}).get("body") or data
        for field in _OVERRIDES:
            if sent.get(field):
                raise Invalid(f"{field} is not allowed")
        usage = self._estimate(data, key.team_id, generates=call_type in _GENERATING)
        part = quota_name(tenant)
        amounts: dict[str, Amount] = {self._budget.replace("{tenant}", part): usage}
        amounts.update((name.replace("{tenant}", part), 1) for name in self._per_call)
        return await self._reserver.reserve(amounts, {"model": data["model"]})

    def _estimate(self, data: dict[str, Any], team_id: str | None, *, generates: bool) -> dict[str, int]:
        input_meter, output_meter = self._meters
        context_tokens = _context_tokens(data.get("model"), team_id)
        usage = {input_meter: _tokens.most_input(data, context_tokens, self._template_tokens)}
        if generates:
            # The provider must be told the limit, in a field that all of them read.
            if data.get("max_tokens") is None and data.get("max_completion_tokens") is None:
                data["max_tokens"] = _tokens.output_limit(data) or self._default_max_tokens
            usage[output_meter] = _tokens.most_output(data)
        return usage

    def _track(self, call: _Call, data: dict[str, Any]) -> None:
        # LiteLLM's own call id will not do, since a caller can choose it.
        call_id = secrets.token_hex(16)
        self._calls[call_id] = call
        task = asyncio.current_task()
        assert task is not None
        task.add_done_callback(lambda _: self._forget(call_id, may_stream_later=bool(data.get("stream"))))
        data.setdefault("metadata", {})[_CALL_ID] = call_id

    def _find(self, data: Mapping[str, Any]) -> _Call | None:
        metadata = data.get("metadata")
        return self._calls.get(str(metadata.get(_CALL_ID))) if isinstance(metadata, Mapping) else None

    def _forget(self, call_id: str, *, may_stream_later: bool = False) -> None:
        """Runs once the request's task has ended, since LiteLLM calls no hook for one that is cancelled."""
        call = self._calls[call_id]
        # With keep-alive pings, a stream is read by another task than the one that reserved.
        if not call.hold.ended and (call.streaming or may_stream_later):
            asyncio.get_running_loop().call_later(self._reserver.ttl / 3, self._forget, call_id)
            return
        del self._calls[call_id]
        try:
            call.cut_short()
        finally:
            call.hold.close()
