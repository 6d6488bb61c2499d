"""Gateway calls a second, from Python: Allot beside redis-py with Lua scripts.

    python3 bench/python/gateway_calls.py [--size FACTOR] [--fixed-tables]

It needs the allot and redis packages, and allotd and redis-server on the PATH. The workload is that of
bench/speed: each call commits the oldest of 1,000 holds, and reserves tokens, a rate and a concurrency for
one of 10,000 tenants. Both sides keep a log on disk, and sync it at the end. Exits with 1 if Allot is not
50 times as fast.
"""

import argparse
import contextlib
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import allot
import redis

TARGET = 50
ROUNDS = 5
ESTIMATE = 4096
TENANTS = 10_000
IN_FLIGHT = 1000
LIMIT = 10**14
RATE = 10**8
SCRIPTS = Path(__file__).resolve().parents[1]
CONFIG = f"""
quota = [
  {{name = "tokens", limit = {LIMIT}, window = "day"}},
  {{name = "tokens/*", limit = {LIMIT}, window = "day"}},
  {{name = "requests/*", rate = "{RATE}/s"}},
  {{name = "calls/*", limit = {LIMIT}, kind = "concurrency"}},
]
"""

Draws = list[tuple[int, int]]  # each call's tenant, and the tokens that it commits
Work = Callable[[Draws], None]


def draw_calls(count: int) -> Draws:
    """The k-th most popular tenant gets 1/k of the first one's calls."""
    source = random.Random(1)
    by_rank = source.sample(range(TENANTS), TENANTS)
    tenants = source.choices(by_rank, [1 / rank for rank in range(1, TENANTS + 1)], k=count)
    return [(tenant, source.randrange(ESTIMATE)) for tenant in tenants]


@contextlib.contextmanager
def server(command: list[str], connect: Callable[[], Any]) -> Iterator[Any]:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while process.poll() is None:
            with contextlib.suppress(allot.Unavailable, redis.ConnectionError):
                connection = connect()
                break
            time.sleep(0.02)
        else:
            sys.exit(f"{command[0]} did not start")
        yield connection
    finally:
        process.terminate()
        process.wait()


def measure(name: str, calls: float, work: Work, sync: Callable[[], None], total: Callable[[], int]) -> float:
    draws = draw_calls(max(int(calls), 1))
    rates = []
    for _ in range(ROUNDS):
        before, start = total(), time.perf_counter()
        work(draws)
        sync()
        rates.append(len(draws) / (time.perf_counter() - start))
        if total() - before != sum(used for _, used in draws):
            sys.exit(f"{name}: the total is wrong")
    print(f"{name:34} {statistics.median(rates):12,.0f} calls/s  ({min(rates):,.0f} to {max(rates):,.0f})")
    return statistics.median(rates)


def on_threads(works: list[Work]) -> Work:
    def shared(draws: Draws) -> None:
        threads = [threading.Thread(target=work, args=(draws[index::len(works)],))
                   for index, work in enumerate(works)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    return shared


def measure_allot(client: allot.Client, size: float) -> float:
    names = [(f"tokens/tenant-{n}", f"requests/tenant-{n}", f"calls/tenant-{n}") for n in range(TENANTS)]
    handles = [[client.quota(name) for name in tenant] for tenant in names]
    for tenant in handles:
        client.reserve(dict.fromkeys(tenant, 0)).release()

    def gateway(tenants: list[Any]) -> Work:
        holds = deque(client.reserve(dict(zip(tenants[tenant], (ESTIMATE, 1, 1))))
                      for tenant, _ in draw_calls(IN_FLIGHT))

        def work(draws: Draws) -> None:
            for tenant, used in draws:
                holds.popleft().commit(used, 1, 1)
                tokens, requests, calls = tenants[tenant]
                holds.append(client.reserve({tokens: ESTIMATE, requests: 1, calls: 1}))
        return work

    def run(name: str, work: Work) -> float:
        return measure(name, 300_000 * size, work, client.sync, lambda: client.query("tokens").committed)

    rate = run("allot", gateway(handles))
    run("allot, by name", gateway(names))
    run("allot, 4 threads", on_threads([gateway(handles) for _ in range(4)]))
    return rate


def measure_redis(connection: Any, size: float) -> float:
    reserve = connection.script_load((SCRIPTS / "redis_reserve.lua").read_text())
    commit = connection.script_load((SCRIPTS / "redis_commit.lua").read_text())
    names = [("tokens:day-1", f"tokens:{n}:day-1", f"requests:{n}", f"calls:{n}") for n in range(TENANTS)]
    numbers = itertools.count()

    def take(tenant: int) -> tuple[str, ...]:
        keys = (*names[tenant], f"hold:{next(numbers)}")
        if not connection.evalsha(reserve, 5, *keys, ESTIMATE, LIMIT, RATE, LIMIT):
            sys.exit("Redis refused a reserve")
        return keys

    holds = deque(take(tenant) for tenant, _ in draw_calls(IN_FLIGHT))

    def work(draws: Draws) -> None:
        for tenant, used in draws:
            if not connection.evalsha(commit, 5, *holds.popleft(), used):
                sys.exit("Redis refused a commit")
            holds.append(take(tenant))

    def sync() -> None:
        connection.config_set("appendfsync", "always")
        connection.incr("syncs")
        connection.config_set("appendfsync", "everysec")

    parser = "hiredis" if redis.connection.HIREDIS_AVAILABLE else "its own parser"
    return measure(f"redis-py with Lua and {parser}", 10_000 * size, work, sync,
                   lambda: int(connection.get("tokens:day-1")))


def main() -> int:
    parser = argparse.ArgumentParser(description="Gateway calls a second, from Python")
    parser.add_argument("--size", type=float, default=1, help="multiplies the number of calls")
    parser.add_argument("--fixed-tables", action="store_true", help="for a build whose tables do not grow")
    arguments = parser.parse_args()
    tables = f"segment.max_quotas = {4 * TENANTS}" if arguments.fixed_tables else ""
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as name:
        folder = Path(name)
        config, socket = folder / "allot.toml", f"{folder}/allot.sock"
        config.write_text(CONFIG + tables)
        with server(["allotd", "--config", str(config), "--data-dir", f"{folder}/data", "--socket", socket],
                    lambda: allot.connect(socket)) as client, client:
            ours = measure_allot(client, arguments.size)

        def connect() -> Any:
            return redis.Redis(unix_socket_path=f"{folder}/redis.sock", single_connection_client=True)

        with server(["redis-server", "--port", "0", "--unixsocket", f"{folder}/redis.sock", "--dir", name,
                     "--appendonly", "yes", "--appendfsync", "everysec", "--save", ""], connect) as peer:
            theirs = measure_redis(peer, arguments.size)
    print(f"Allot is {ours / theirs:.0f} times as fast; the target is {TARGET}.")
    return 0 if ours >= TARGET * theirs else 1


if __name__ == "__main__":
    sys.exit(main())
