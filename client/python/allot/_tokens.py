"""The most tokens that a request in OpenAI's format can use."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from allot._outcomes import Invalid

_PROMPT_FIELDS = ("messages", "prompt", "suffix", "input", "system", "instructions", "tools", "functions",
                  "tool_choice", "function_call", "response_format", "prediction", "documents",
                  "chat_template", "chat_template_kwargs")
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens")


def _size(value: object) -> int:
    """No token is shorter than a byte, and JSON's punctuation covers those that frame a message."""
    if value is None:
        return 0
    return len(json.dumps(value, ensure_ascii=False, default=str).encode("utf-8", "surrogatepass"))


def _count(request: Mapping[str, Any], field: str) -> int:
    """Zero if it is absent. Some servers take 0 or -1 for no limit, and "5" for 5, so those are refused."""
    value = request.get(field)
    if value is None:
        return 0
    if isinstance(value, bool) or not isinstance(value, int) or not 0 < value < 2**31:
        raise Invalid(f"{field} must be a positive whole number")
    return value


def _objects(values: object) -> Iterator[Mapping[str, Any]]:
    for value in values if isinstance(values, list) else [values]:
        if isinstance(value, Mapping):
            yield value


def _has_media(request: Mapping[str, Any]) -> bool:
    if any(True for _ in _objects(request.get("input"))):
        return True
    return any(message.get("audio") or any(part.get("type") not in ("text", "refusal")
                                           for part in _objects(message.get("content")))
               for message in _objects(request.get("messages")))


def _prompts(request: Mapping[str, Any]) -> int:
    """A list of numbers is one prompt, already in tokens."""
    prompt = request.get("prompt") or request.get("input")
    return len(prompt) if isinstance(prompt, list) and prompt and not isinstance(prompt[0], int) else 1


def most_input(request: Mapping[str, Any], context_tokens: int | None, template_tokens: int) -> int:
    if request.get("web_search_options") is not None or any(
            tool.get("type") not in ("function", "custom") for tool in _objects(request.get("tools"))):
        raise Invalid("tools that the provider runs are not allowed, since their usage has no bound")
    if not _has_media(request):
        return sum(_size(request.get(field)) for field in _PROMPT_FIELDS) + template_tokens
    # A short URL can stand for a long document.
    if not context_tokens:
        raise Invalid("this model takes only text, since its max_input_tokens is not known")
    return context_tokens * _prompts(request)


def output_limit(request: Mapping[str, Any]) -> int:
    """For one choice, or zero if there is none. Providers differ on which field wins, so the largest does."""
    return max(_count(request, field) for field in _OUTPUT_LIMITS)


def most_output(request: Mapping[str, Any]) -> int:
    choices = max(1, _count(request, "n"), _count(request, "best_of"))
    # The part of a prediction that is rejected is billed as output.
    return (output_limit(request) + _size(request.get("prediction"))) * choices * _prompts(request)
