"""Rate limit calls a second: allot-envoy beside the same server answering OK at once.

    python3 bench/envoy/calls.py [--calls N] [--rounds N]

It needs allot, allotd, allot-envoy, allot_bench_envoy_ok and h2load on the PATH. h2load keeps 64 calls under
way on 4 connections, as Envoy's workers would, and costs far less than a gRPC client, so the server sets the
pace. The two servers take turns, and the ratio is the median of the rounds'. Exits with 1 if it is below 0.8.
"""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

TARGET = 0.8
METHOD = "envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"
QUOTAS = """quota = [{name = "requests/*", rate = "100000000/s"}, {name = "daily/*", limit = "1T"},
                     {name = "routes/*", rate = "100000000/s"}]"""
DESCRIPTORS = """listen = "127.0.0.1:0"
descriptor = [{domain = "edge", keys = ["tenant"], quota = "daily/{tenant}"},
              {domain = "edge", keys = ["key"], quota = "requests/{key}"},
              {domain = "edge", keys = ["route"], quota = "routes/{route}"}]"""
CASES = {"1 descriptor": {"tenant": "acme"},
         "3 descriptors": {"tenant": "acme", "key": "key-17", "route": "search"}}


@dataclass
class Server:
    pid: int
    address: str

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@dataclass
class Round:
    calls_per_second: float
    cpu_us_per_call: float


def field(number: int, content: bytes) -> bytes:
    """A length-delimited field of protobuf, shorter than 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


def grpc_request(descriptors: dict[str, str]) -> bytes:
    message = field(1, b"edge") + b"".join(
        field(2, field(1, field(1, key.encode()) + field(2, value.encode())))
        for key, value in descriptors.items())
    return b"\0" + len(message).to_bytes(4, "big") + message


@contextlib.contextmanager
def running(*command: str) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def serving(*command: str) -> Iterator[Server]:
    with running(*command) as process:
        assert process.stderr is not None
        line = process.stderr.readline()
        if "listening on" not in line:
            sys.exit(f"{command[0]} did not start: {line}")
        yield Server(process.pid, line.split()[-1])


def committed() -> int:
    return int(json.loads(subprocess.check_output(["allot", "--json", "query", "daily/acme"]))["committed"])


def load(server: Server, calls: int) -> Round:
    before = server.cpu_seconds()
    report = subprocess.check_output(
        ["h2load", f"--requests={calls}", "--clients=4", "--max-concurrent-streams=16", "--data=request",
         "--header=content-type: application/grpc", "--header=te: trailers",
         f"http://{server.address}/{METHOD}"], text=True)
    rate = re.search(r"finished in .*, ([\d.]+) req/s", report)
    if rate is None or f" {calls} succeeded" not in report:
        sys.exit(report)
    return Round(float(rate[1]), (server.cpu_seconds() - before) / calls * 1e6)


def compare(name: str, allot: Server, floor: Server, calls: int, rounds: int) -> float:
    before = committed()
    pairs = [(load(allot, calls), load(floor, calls)) for _ in range(1 + rounds)][1:]  # after a warm-up
    # h2load takes a refusal or a gRPC error for a success, and those are cheaper than a grant.
    if committed() - before != (1 + rounds) * calls:
        sys.exit("allot-envoy did not grant every call")
    ratios = [ours.calls_per_second / theirs.calls_per_second for ours, theirs in pairs]
    print(f"{name}: {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    for side, results in zip(("allot-envoy", "OK at once"), zip(*pairs)):
        print(f"  {side:12}{statistics.median(each.calls_per_second for each in results):9,.0f} calls/s"
              f"{statistics.median(each.cpu_us_per_call for each in results):7.1f} us of CPU a call")
    return statistics.median(ratios)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, default=30_000, help="in each round")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        segments = stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))
        stack.enter_context(contextlib.chdir(folder))
        os.environ["ALLOT_SOCKET"] = f"{folder}/allot.sock"
        Path("allot.toml").write_text(f"{QUOTAS}\nsegment.directory = '{segments}'\n")
        Path("envoy.toml").write_text(DESCRIPTORS)
        stack.enter_context(running("allotd", "--config", "allot.toml", "--data-dir", "data"))
        subprocess.run(["allot", "status", "--wait", "60s"], check=True, stdout=subprocess.DEVNULL)
        allot = stack.enter_context(serving("allot-envoy", "--config", "envoy.toml"))
        floor = stack.enter_context(serving("allot_bench_envoy_ok"))
        ratios = []
        for name, descriptors in CASES.items():
            Path("request").write_bytes(grpc_request(descriptors))
            ratios.append(compare(name, allot, floor, options.calls, options.rounds))
    return 0 if min(ratios) >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
