"""Pairs of reserve and commit a second, from Python: Allot beside redis-py with Lua scripts.

    python3 bench/python/pairs.py

It needs the allot and redis packages, and allotd and redis-server on the PATH. Both sides check three levels,
keep a log on disk, and sync it at the end. Exits with 1 if Allot is not 50 times as fast.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import allot
import redis

TARGET = 50
ROUNDS = 5
ESTIMATE = 4096
LIMIT = 2**48 - 1
LEVELS = ["pool", "pool/tenant", "pool/tenant/project"]
SCRIPTS = Path(__file__).resolve().parents[1]

Work = Callable[[list[int]], None]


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


def measure(name: str, pairs: int, work: Work, sync: Callable[[], None], total: Callable[[], int]) -> float:
    amounts = [(index * 0x9E3779B97F4A7C15 >> 52) % ESTIMATE for index in range(pairs)]
    rates = []
    for _ in range(ROUNDS):
        before, start = total(), time.perf_counter()
        work(amounts)
        sync()
        rates.append(pairs / (time.perf_counter() - start))
        if total() - before != sum(amounts):
            sys.exit(f"{name}: the total is wrong")
    print(f"{name:34} {statistics.median(rates):12,.0f} pairs/s  ({min(rates):,.0f} to {max(rates):,.0f})")
    return statistics.median(rates)


def on_threads(work: Work, count: int) -> Work:
    def shared(amounts: list[int]) -> None:
        threads = [threading.Thread(target=work, args=(amounts[index::count],)) for index in range(count)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    return shared


def measure_allot(client: allot.Client) -> float:
    leaf = client.quota(LEVELS[-1])

    def plain(amounts: list[int]) -> None:
        for used in amounts:
            client.reserve(leaf, ESTIMATE).commit(used)

    def in_a_block(amounts: list[int]) -> None:
        for used in amounts:
            with client.reserve(leaf, ESTIMATE, ttl=30) as hold:
                hold.commit(used)

    def by_name(amounts: list[int]) -> None:
        for used in amounts:
            client.reserve("pool/tenant/project", ESTIMATE).commit(used)

    def run(name: str, work: Work) -> float:
        return measure(name, 1_000_000, work, client.sync, lambda: client.query(LEVELS[0]).committed)

    rate = run("allot", plain)
    run("allot, `with` and a ttl", in_a_block)
    run("allot, by name", by_name)
    run("allot, 4 threads", on_threads(plain, 4))
    return rate


def measure_redis(connection: Any) -> float:
    reserve = connection.script_load((SCRIPTS / "redis_reserve.lua").read_text())
    commit = connection.script_load((SCRIPTS / "redis_commit.lua").read_text())

    def plain(amounts: list[int]) -> None:
        for index, used in enumerate(amounts):
            if not (connection.evalsha(reserve, 4, *LEVELS, index, ESTIMATE, LIMIT)
                    and connection.evalsha(commit, 4, *LEVELS, index, used)):
                sys.exit("Redis refused")

    def sync() -> None:
        connection.config_set("appendfsync", "always")
        connection.incr("syncs")
        connection.config_set("appendfsync", "everysec")

    parser = "hiredis" if redis.connection.HIREDIS_AVAILABLE else "its own parser"
    return measure(f"redis-py with Lua and {parser}", 15_000, plain, sync,
                   lambda: int(connection.get(LEVELS[0]) or 0))


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config, socket = folder / "allot.toml", f"{folder}/allot.sock"
        config.write_text("".join(f"[[quota]]\nname = '{level}'\nlimit = {LIMIT}\n" for level in LEVELS))
        with server(["allotd", "--config", str(config), "--data-dir", f"{folder}/data", "--socket", socket],
                    lambda: allot.connect(socket)) as client, client:
            ours = measure_allot(client)

        def connect() -> Any:
            return redis.Redis(unix_socket_path=f"{folder}/redis.sock", single_connection_client=True)

        with server(["redis-server", "--port", "0", "--unixsocket", f"{folder}/redis.sock", "--dir", name,
                     "--appendonly", "yes", "--appendfsync", "everysec", "--save", ""], connect) as peer:
            theirs = measure_redis(peer)
    print(f"Allot is {ours / theirs:.0f} times as fast; the target is {TARGET}.")
    return 0 if ours >= TARGET * theirs else 1


if __name__ == "__main__":
    sys.exit(main())
