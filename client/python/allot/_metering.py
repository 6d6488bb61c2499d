"""Sending usage to be billed. A commit on a metered quota needs none of this."""

import enum
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from decimal import Decimal

from allot import _native
from allot._outcomes import Invalid


@dataclass(frozen=True, kw_only=True, slots=True)
class UsageEvent:
    """One piece of usage. Its identity is (tenant, source, id)."""

    tenant: str
    meter: str
    source: str
    id: str
    time: datetime
    #: Exact, so never a float. A meter that counts does not need it.
    quantity: int | Decimal | str | None = None
    dimensions: Mapping[str, str] = field(default_factory=dict)
    #: For a correction: the original's id. `quantity` is then the signed difference.
    corrects: str | None = None
    reason: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.time, datetime):
            raise TypeError("time must be a datetime")
        if self.time.utcoffset() is None:
            raise Invalid("time must have a time zone, as datetime.now(timezone.utc) does")
        if not isinstance(self.quantity, int | Decimal | str | None):
            raise TypeError("quantity must be exact: an int, a Decimal or a str")

    def to_json(self) -> str:
        """The event as a CloudEvent."""
        data = {"dimensions": dict(self.dimensions), "corrects": self.corrects, "reason": self.reason,
                "quantity": None if self.quantity is None else str(self.quantity)}
        return json.dumps({"specversion": "1.0", "id": self.id, "source": self.source, "type": self.meter,
                           "subject": self.tenant, "time": self.time.astimezone(timezone.utc).isoformat(),
                           "data": {name: value for name, value in data.items() if value is not None}},
                          ensure_ascii=False)


class Verdict(enum.StrEnum):
    """After BUSY or UNAVAILABLE, send the same event again. Its id makes it count once."""

    ACCEPTED = "accepted"
    DUPLICATE = "duplicate"
    CONFLICT = "conflict"
    INVALID = "invalid"
    FORBIDDEN = "forbidden"
    BUSY = "busy"
    UNAVAILABLE = "unavailable"


@dataclass(frozen=True, slots=True)
class Receipt:
    """True if the event is on disk, and counts."""

    verdict: Verdict
    #: The fact with this identity, if there is one.
    fact: str | None
    #: Why it was not taken, for programs and for people.
    code: str | None
    message: str | None
    #: The id of its dead letter or conflict.
    set_aside: str | None

    def __bool__(self) -> bool:
        return self.verdict in (Verdict.ACCEPTED, Verdict.DUPLICATE)


_Event = UsageEvent | Mapping[str, object] | str | bytes


def _text_of(event: _Event) -> str | bytes:
    if isinstance(event, UsageEvent):
        return event.to_json()
    if isinstance(event, Mapping):
        return json.dumps(dict(event), ensure_ascii=False, default=_plain)
    return event


def _plain(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Decimal):
        return str(value)
    raise TypeError(f"an event cannot hold a {type(value).__name__}")


@dataclass(frozen=True, slots=True)
class Producer:
    """Sends events, and waits for the daemon's disk. Threads and forked children may share it.

    An event is a UsageEvent, or a CloudEvent as a mapping or as JSON.
    """

    socket: str | os.PathLike[str] | None = None
    timeout: float | timedelta = 60.0

    def send(self, event: _Event) -> Receipt:
        return self.send_many([event])[0]

    def send_many(self, events: Iterable[_Event]) -> list[Receipt]:
        """One receipt for each event, in their order. A bad event never fails the others."""
        if isinstance(events, str | bytes | Mapping):
            raise TypeError("send_many takes several events; for one, use send")
        rows = _native.send_json(self.socket, self.timeout, [_text_of(event) for event in events])
        return [Receipt(Verdict(verdict), *(text or None for text in rest)) for verdict, *rest in rows]
