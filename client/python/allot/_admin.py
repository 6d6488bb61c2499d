"""Tenants, credit and overrides, through the daemon's socket."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from allot import _native
from allot._outcomes import error_for

Fields = dict[str, Any]


def _as_json(value: object) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return format(value, "f")
    raise TypeError(f"cannot send a {type(value).__name__}")


class Admin:
    """Changes are durable when they return, and safe to repeat. Answers have the fields of the HTTP API.

    With a `key`, a change is made once, so a late retry cannot undo a later change.
    It holds no connection, so it may be kept across a fork or a restart.
    """

    def __init__(self, socket: str | os.PathLike[str] | None = None, *,
                 timeout: float | timedelta = 60.0) -> None:
        self._socket = socket
        self._timeout = timeout

    def set_tenant(self, tenant: str, *, plan: str | None = None, start: date | str | None = None,
                   time_zone: str | None = None, anchor_day: int | None = None,
                   key: str | None = None) -> Fields:
        """Create a tenant, or change what is given. `start` is the plan's first day, by default today."""
        return self._call("tenant_set", tenant=tenant, plan=plan, time_zone=time_zone, anchor_day=anchor_day,
                          key=key, **{"from": start})

    def set_tenants(self, tenants: Iterable[Mapping[str, object]], *, key: str | None = None) -> Fields:
        """Change up to 10,000. Each has `tenant`, and any of `plan`, `from`, `time_zone` and `anchor_day`."""
        return self._call("tenants_set", tenants=[dict(each) for each in tenants], key=key)

    def suspend(self, tenant: str, *, key: str | None = None) -> Fields:
        return self._call("tenant_suspend", tenant=tenant, key=key)

    def resume(self, tenant: str, *, key: str | None = None) -> Fields:
        return self._call("tenant_resume", tenant=tenant, key=key)

    def end(self, tenant: str, *, start: date | str | None = None, key: str | None = None) -> Fields:
        """`start` is its first day without service, by default today."""
        return self._call("tenant_end", tenant=tenant, key=key, **{"from": start})

    def tenant(self, tenant: str) -> Fields:
        """Its plan, state, credit and history."""
        return self._call("tenant_show", tenant=tenant)

    def tenants(self) -> Iterator[Fields]:
        return self._pages("tenant_list", "tenants")

    def add_credit(self, tenant: str, amount: Decimal | str | int, *, key: str,
                   expires: date | str | None = None) -> Fields:
        """Top up once for each key."""
        return self._call("credit_add", tenant=tenant, amount=amount, key=key, expires=expires)

    def set_limit(self, quota: str, limit: int | str | None = None, *, rate: str | None = None,
                  ttl: timedelta | None = None, reason: str | None = None) -> Fields:
        """Override a limit, a rate such as "200/s", or both. For a budget, a str is money."""
        ttl_ms = None if ttl is None else ttl // timedelta(milliseconds=1)
        return self._call("limit_set", quota=quota, limit=limit, rate=rate, ttl_ms=ttl_ms, reason=reason)

    def unset_limit(self, quota: str) -> Fields:
        return self._call("limit_unset", quota=quota)

    def limits(self, prefix: str = "") -> Iterator[Fields]:
        return self._pages("limit_list", "rows", prefix=prefix)

    def invoice(self, tenant: str, period: str) -> Fields:
        return self._call("invoice_show", tenant=tenant, period=period)

    def _pages(self, op: str, member: str, **fields: object) -> Iterator[Fields]:
        after = ""
        while after is not None:
            page = self._call(op, after=after, **fields)
            yield from page[member]
            after = page["next"]

    def _call(self, op: str, **fields: object) -> Fields:
        request = {"op": op} | {name: value for name, value in fields.items() if value is not None}
        text = json.dumps(request, default=_as_json)
        reply: Fields = json.loads(_native.call_daemon(self._socket, self._timeout, text))
        if (status := reply.pop("status")) != "ok":
            raise error_for(status, reply.get("message"), None, None, 0, None, 0, 0, None, ())
        return reply
