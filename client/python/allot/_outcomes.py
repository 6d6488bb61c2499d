"""How a request or a hold can end."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from allot._native import Limit


class State(enum.StrEnum):
    HELD = "held"
    COMMITTED = "committed"
    RELEASED = "released"
    EXPIRED = "expired"


class Error(Exception):
    """Anything that Allot did not do. Later releases may add statuses, and subclasses for them."""

    status: str = "error"
    #: What lies behind the status, such as "credit" or "disk_full".
    cause: str | None = None
    #: The level that refused, if one did, and what it has left.
    quota: str | None = None
    available: int = 0
    #: Seconds until the same request would fit if nothing else happened. None if it never would.
    retry_after: float | None = None
    #: Waiters at that level, and the place from 1 that this request had or would have had.
    queue_length: int = 0
    queue_position: int = 0
    #: For Elsewhere: the host that serves this quota.
    home: str | None = None
    #: One for each name of the call, if a level refused.
    limits: tuple[Limit, ...] = ()


class Refused(Error):
    """The answer is no, and nothing has changed."""


class Unavailable(Error):
    """There is no live daemon, or its disk is full. After a sync or a free, the outcome is unknown."""

    status = "unavailable"


class Busy(Unavailable):
    """The daemon did not catch up within the client's patience."""

    status = "busy"


class Invalid(Error, ValueError):
    """A malformed name, id, amount, duration or key."""

    status = "invalid"


class Exhausted(Refused):
    """A level has too little left, or what it has is owed to others."""

    status = "exhausted"


class NeverFits(Refused):
    """The amount is above a level's limit."""

    status = "never_fits"


class UnknownQuota(Refused):
    """No quota or template has that name."""

    status = "unknown_quota"


class UnknownReservation(Refused):
    """No reservation has that id or key."""

    status = "unknown_reservation"


class KeyConflict(Refused):
    """The key was used for other quotas or amounts."""

    status = "key_conflict"


class AlreadyCommitted(Refused):
    """The hold was committed, and this is no repeat of that."""

    status = "already_committed"


class AlreadyReleased(Refused):
    """The hold was released."""

    status = "already_released"


class Expired(Refused):
    """The hold passed its deadline."""

    status = "expired"


class ExceedsHold(Refused):
    """A commit is above its hold, where overruns are refused."""

    status = "exceeds_hold"


class ExceedsUsage(Refused):
    """A free is of more than is used."""

    status = "exceeds_usage"


class TableFull(Refused):
    """There is no room for another key, hold, quota or thread."""

    status = "table_full"


class Forbidden(Refused):
    """The daemon's config does not let this user do that."""

    status = "forbidden"


class Elsewhere(Refused):
    """Another host, `home`, serves this quota."""

    status = "elsewhere"


class Unpriced(Refused):
    """No price covers a meter with these dimensions."""

    status = "unpriced"


_BY_STATUS = {kind.status: kind for kind in (Unavailable, Busy, Invalid, *Refused.__subclasses__())}


def error_for(status: str, message: str | None, cause: str | None, quota: str | None, available: int,
              retry_after: float | None, queue_length: int, queue_position: int, home: str | None,
              limits: tuple[Limit, ...]) -> Error:
    kind = _BY_STATUS.get(status, Error)
    if message is None or (kind is Exhausted and cause is not None):
        why = "" if message is None else f"; {message}"
        message = status if quota is None else f"{status} at {quota!r}"
        if kind is Exhausted:
            message += f": {available} available{why}"
        if kind is Unpriced:
            message += ": no price covers one of the meters with those dimensions"
        if retry_after is not None:
            message += f"; retry after {retry_after:.12g} s"
        if home is not None:
            message += f"; ask {home}"
    error = kind(message)
    vars(error).update(status=status, cause=cause, quota=quota, available=available, retry_after=retry_after,
                       queue_length=queue_length, queue_position=queue_position, home=home, limits=limits)
    return error
