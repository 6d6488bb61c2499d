"""How fast tenants change, what a million of them take, and how soon a budget follows its invoice.

    python3 bench/python/tenants.py [--tenants N]

It needs the allot package, and allot and allotd on the PATH. The daemon has default settings.
"""

import argparse
import contextlib
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import allot

BATCH = 10_000
CONFIG = """
billing = {budget = "spend/{tenant}"}
quota = [{name = "spend/*", kind = "budget", limit = "50.00", window = "month"}]
meter = [{name = "out"}]
price = [{meter = "out", version = "a", unit_price = "0.01", free_units = 100}]
plan = [{name = "basic", fee = "10"},
        {name = "pro", fee = "49", quotas = [{name = "spend/{tenant}", limit = "500.00"}]}]
"""


def seconds_of(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


@contextlib.contextmanager
def daemon(folder: Path) -> Iterator[int]:
    """Gives its process id."""
    socket = ["--socket", str(folder / "allot.sock")]
    with subprocess.Popen(["allotd", "--config", "allot.toml", "--data-dir", "data", *socket], cwd=folder,
                          stderr=subprocess.DEVNULL) as process:
        try:
            subprocess.run(["allot", *socket, "status", "--wait", "5m"], capture_output=True, check=True)
            yield process.pid
        finally:
            process.terminate()


def changes_a_second(admin: allot.Admin, first: int, plan: str) -> float:
    batch = [{"tenant": f"t{number}", "plan": plan} for number in range(first, first + BATCH)]
    return BATCH / seconds_of(partial(admin.set_tenants, batch))


def pass_the_free_units(client: allot.Client, budget: str) -> None:
    client.consume(budget, {"out": 200})
    while client.query(budget).committed != 1_000_000:
        time.sleep(0.002)


def report_true_ups(client: allot.Client, tenants: range, when: str) -> None:
    delays = [seconds_of(partial(pass_the_free_units, client, f"spend/t{each}")) for each in tenants]
    print(f"A budget has its invoice's figure, {when}: {statistics.median(delays):.2f} s at the median, "
          f"and {max(delays):.2f} s at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=1_000_000)
    count = parser.parse_args().tenants
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "allot.toml").write_text(CONFIG)
        admin = allot.Admin(folder / "allot.sock")
        with daemon(folder) as pid, allot.connect(folder / "allot.sock") as client:
            print(f"The first 10,000 tenants: {changes_a_second(admin, 0, 'basic'):,.0f} a second")
            for number in range(BATCH):
                client.query(f"spend/t{number}")
            print(f"Their plans changed, while in use: {changes_a_second(admin, 0, 'pro'):,.0f} a second")
            report_true_ups(client, range(20), "at once")
            rates = [changes_a_second(admin, first, "basic") for first in range(BATCH, count, BATCH)]
            print(f"Up to {count:,}: {statistics.median(rates):,.0f} a second, at least {min(rates):,.0f}")
            report_true_ups(client, range(20, 40), "at once after that")
            peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])
            print(f"The daemon's peak memory: {peak_kib / 1024:,.0f} MiB")
        began = time.perf_counter()
        with daemon(folder), allot.connect(folder / "allot.sock") as client:
            print(f"A start: {time.perf_counter() - began:.1f} s")
            report_true_ups(client, range(40, 60), "after a start")


if __name__ == "__main__":
    main()
