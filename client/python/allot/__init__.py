"""Quotas that the processes of one host share at the speed of memory.

    client = allot.connect()
    with client.reserve("tokens/acme", 4096) as hold:  # raises allot.Exhausted if there is no room
        hold.commit(1250)  # without a commit, the block's end gives it all back
"""

from allot import _native
from allot._admin import Admin
from allot._client import Client, connect
from allot._metering import Producer, Receipt, UsageEvent, Verdict
from allot._name import quota_name
from allot._native import Balance, Hold, Limit, Quota, Usage
from allot._outcomes import (
    AlreadyCommitted, AlreadyReleased, Busy, Elsewhere, Error, ExceedsHold, ExceedsUsage, Exhausted,
    Expired, Forbidden, Invalid, KeyConflict, NeverFits, Refused, State, TableFull, Unavailable,
    UnknownQuota, UnknownReservation, Unpriced,
)

__version__ = _native.VERSION

__all__ = [
    "Admin", "AlreadyCommitted", "AlreadyReleased", "Balance", "Busy", "Client", "Elsewhere", "Error",
    "ExceedsHold", "ExceedsUsage", "Exhausted", "Expired", "Forbidden", "Hold", "Invalid", "KeyConflict",
    "Limit", "NeverFits", "Producer", "Quota", "Receipt", "Refused", "State", "TableFull", "Unavailable",
    "UnknownQuota", "UnknownReservation", "Unpriced", "Usage", "UsageEvent", "Verdict", "connect",
    "quota_name",
]
