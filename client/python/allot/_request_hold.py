"""Holds that last as long as a server's request does."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Mapping, Sequence
from datetime import timedelta

from allot._client import Amount, Client, connect
from allot._http import refusing_limits
from allot._native import Hold
from allot._outcomes import Error, ExceedsHold, Expired, Invalid

_log = logging.getLogger("allot")


def _larger(first: Amount, second: Amount) -> Amount:
    if isinstance(first, int) and isinstance(second, int):
        return max(first, second)
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return {meter: max(first.get(meter, 0), second.get(meter, 0)) for meter in {*first, *second}}
    raise Invalid("give usage where usage was reserved, and a number where a number was")


class RequestHold:
    """A hold that is extended until its request ends. Any thread may report on it.

    Amounts are in the estimate's order, with a budget's usage first. Those left out at the end count whole.
    Once the hold has ended, further calls do nothing: a generator's `finally` may run after its request.
    """

    def __init__(self, hold: Hold, amounts: Sequence[Amount], ttl: float) -> None:
        self.id = hold.id
        self.limits = hold.limits
        self.amounts = tuple(amounts)
        #: The most that progress has reported, if it was called.
        self.reported: tuple[Amount, ...] | None = None
        self._hold: Hold | None = hold
        self._ttl = ttl
        # A Hold belongs to one thread at a time, and handlers may run in a pool while the loop extends it.
        self._lock = threading.Lock()
        self._schedule_extension()

    @property
    def ended(self) -> bool:
        return self._hold is None

    def progress(self, *amounts: Amount) -> None:
        """Say how much is used so far. That much is spent, even if this process dies."""
        with self._lock:
            if self._hold is None:
                return
            used = self._filled(amounts)
            used = tuple(map(_larger, used, self.reported or used))
            try:
                self._hold.progress(*used)
            except Invalid:
                raise
            except Error as error:  # The commit gets another try, and warns if it fails too.
                _log.debug("the progress of hold %s was refused: %s", self.id, error)
            self.reported = used

    def commit(self, *amounts: Amount) -> None:
        """Spend these amounts, by default the whole estimate, and give the rest back."""
        with self._lock:
            if self._hold is None:
                return
            used = self._filled(amounts)
            try:
                self._commit_or_cap(self._hold, used)
            except Invalid:
                raise
            except Error as error:  # The work is done, so failing its response would help nobody.
                _log.error("hold %s could not commit %s: %s", self.id, used, error)
            self._hold = None

    def release(self) -> None:
        """Spend nothing, whatever was reported."""
        with self._lock:
            hold, self._hold = self._hold, None
            try:
                if hold is not None:
                    hold.release()
            except Error as error:
                _log.warning("hold %s is left to expire: %s", self.id, error)

    def close(self) -> None:
        """Stop extending it, and drop it if it still stands. Only the event loop's thread may call this."""
        self._timer.cancel()
        with self._lock:
            self._hold = None

    def _filled(self, amounts: tuple[Amount, ...]) -> tuple[Amount, ...]:
        return amounts + self.amounts[len(amounts):]

    def _commit_or_cap(self, hold: Hold, used: tuple[Amount, ...]) -> None:
        try:
            hold.commit(*used)
        except ExceedsHold:
            _log.warning("hold %s used %s, and is charged no more than its %s", self.id, used, self.amounts)
            hold.commit(*(min(one, most) if isinstance(one, int) and isinstance(most, int) else most
                          for one, most in zip(used, self.amounts)))

    def _schedule_extension(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(self._ttl / 3, self._extend)

    def _extend(self) -> None:
        with self._lock:
            if self._hold is None:
                return
            try:
                self._hold.extend(self._ttl)
            except Expired:
                _log.warning("hold %s expired in mid-request; was the event loop blocked?", self.id)
                return
            except Error as error:
                _log.warning("hold %s was not extended: %s", self.id, error)
        self._schedule_extension()


def _seconds(duration: float | timedelta) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


class Reserver:
    """Makes a RequestHold for each request. It connects at the first, so a server may start before allotd."""

    def __init__(self, client: Client | None, ttl: float | timedelta, wait: float | timedelta) -> None:
        self.ttl = _seconds(ttl)
        self._wait = _seconds(wait)
        if not (self.ttl >= 0.001 and self._wait >= 0):
            raise Invalid("ttl must be at least a millisecond, and wait must not be negative")
        self._client = client
        self._connecting: asyncio.Task[Client] | None = None

    async def reserve(self, amounts: Mapping[str, Amount],
                      dimensions: Mapping[str, str] | None) -> RequestHold:
        client = self._client or await self._connect()
        budget_first = sorted(amounts, key=lambda name: not isinstance(amounts[name], Mapping))
        try:
            hold = await client.reserve_async(amounts, dimensions=dimensions, ttl=self.ttl, wait=self._wait,
                                              bind_to_process=True)
        except Error as error:
            # The headers are made of these. Another name may have fewer units left, and yet have had room.
            error.limits = refusing_limits(error, [getattr(name, "name", name) for name in budget_first])
            raise
        return RequestHold(hold, [amounts[name] for name in budget_first], self.ttl)

    async def _connect(self) -> Client:
        # Requests share one attempt, off the loop, since a daemon that hangs makes it slow.
        if self._connecting is None or self._connecting.done():
            self._connecting = asyncio.create_task(asyncio.to_thread(connect))
        self._client = await asyncio.shield(self._connecting)
        return self._client
