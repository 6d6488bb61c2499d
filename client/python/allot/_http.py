"""Grants and refusals as HTTP statuses and headers."""

import math
import time
from collections.abc import Sequence

from allot._native import Limit
from allot._outcomes import Error

_CODES = {"exhausted": 429, "busy": 429, "never_fits": 429, "forbidden": 403, "unknown_quota": 403,
          "invalid": 400, "unpriced": 400}


def limit_headers(limits: Sequence[Limit]) -> dict[str, str]:
    if not limits:
        return {}
    least = min(limits, key=lambda limit: limit.remaining)
    reset = 0 if least.resets_at is None else max(0, math.ceil(least.resets_at - time.time()))
    until = "" if least.resets_at is None else f";t={reset}"
    return {"x-ratelimit-limit": str(least.limit), "x-ratelimit-remaining": str(least.remaining),
            "x-ratelimit-reset": str(reset), "ratelimit": f'"default";r={least.remaining}{until}',
            "ratelimit-policy": f'"default";q={least.limit}'}


def refusing_limits(refusal: Error, names: Sequence[str]) -> tuple[Limit, ...]:
    """The limit of the first name at or under the level that refused, or all of them if there is none."""
    for name, limit in zip(names, refusal.limits):
        if f"{name}/".startswith(f"{refusal.quota}/"):
            return (limit,)
    return refusal.limits


def refusal_code(refusal: Error) -> int:
    return _CODES.get(refusal.status, 503)


def refusal_headers(refusal: Error) -> dict[str, str]:
    headers = limit_headers(refusal.limits)
    if refusal.status in ("exhausted", "busy"):
        headers["retry-after"] = str(max(1, math.ceil(refusal.retry_after or 0)))
    return headers
