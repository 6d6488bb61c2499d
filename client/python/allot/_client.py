"""The native client, and what asyncio needs on top of it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import timedelta
from typing import Self, TypeVar, cast

from allot import _native
from allot._native import Balance, Hold, Quota

_Name = TypeVar("_Name", bound=Quota | str)
#: A whole number or, for a budget, the quantity of each meter.
Amount = int | Mapping[str, int]


async def _answer(wait: _native.Wait) -> Hold | Balance:
    # Importing asyncio takes longer than all the rest, and most programs never get here.
    import asyncio

    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    descriptor = wait.fileno()
    try:
        loop.add_reader(descriptor, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(descriptor)
        return wait.take()
    finally:
        wait.cancel()


class Client(_native.Client):
    """A connection to the daemon. Threads may share it, and a forked child may go on using it."""

    __slots__ = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def reserve_async(self, quota: Quota | str | Mapping[_Name, Amount], amount: Amount | None = None,
                            *, ttl: float | timedelta = 30.0, key: str | bytes | None = None,
                            wait: float | timedelta = 0.0, bind_to_process: bool = False,
                            reserve_again: bool = False, dimensions: Mapping[str, str] | None = None) -> Hold:
        """As reserve, but the event loop runs while it queues. Cancelling it leaves nothing held."""
        started = self._start_reserve(quota, amount, ttl=ttl, key=key, wait=wait, dimensions=dimensions,
                                      bind_to_process=bind_to_process, reserve_again=reserve_again)
        return cast(Hold, await _answer(started)) if isinstance(started, _native.Wait) else started

    async def consume_async(self, quota: Quota | str, amount: Amount, *, ttl: float | timedelta = 30.0,
                            key: str | bytes | None = None, wait: float | timedelta = 0.0,
                            bind_to_process: bool = False, reserve_again: bool = False,
                            dimensions: Mapping[str, str] | None = None) -> Balance:
        """As consume, but the event loop runs while it queues."""
        started = self._start_consume(quota, amount, ttl=ttl, key=key, wait=wait, dimensions=dimensions,
                                      bind_to_process=bind_to_process, reserve_again=reserve_again)
        return cast(Balance, await _answer(started)) if isinstance(started, _native.Wait) else started

    async def sync_async(self, timeout: float | timedelta = 30.0) -> None:
        """As sync, on the event loop's default executor."""
        import asyncio

        await asyncio.to_thread(self.sync, timeout)


def connect(socket: str | os.PathLike[str] | None = None, *, domain: str | None = None,
            patience: float | timedelta = 2.0, allow_stale: bool = False) -> Client:
    """Attach to the daemon at `socket`: by default $ALLOT_SOCKET, else the daemon's own default.

    `patience` is how long a call may sleep when it has outrun the daemon, before it raises Busy. With
    `allow_stale` and no daemon, queries answer from the segment that one left behind.
    """
    return Client(socket, domain=domain, patience=patience, allow_stale=allow_stale)
