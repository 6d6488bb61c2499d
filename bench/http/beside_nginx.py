"""Requests a second over HTTP, from wrk at 64 connections: Allot beside nginx.

    python3 bench/http/beside_nginx.py [--seconds N] [--rounds N]

It needs allot, allotd, nginx and wrk on the PATH. The requests name 10,000 tenants in turn. The recipe is
that of the manual, with nginx itself serving the page. Exits with 1 if a ratio is below its target.
"""

import argparse
import contextlib
import hashlib
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

MANUAL = Path(__file__).resolve().parents[2] / "docs/reference/http.md"
TOKEN = "benchmark"
# Each case's server and path, the case that it is compared with, and the least that the ratio should be.
CASES = {
    "nginx, return 200": ("nginx", "/", "", 0.0),
    "/v1/gate": ("allot", "/v1/gate", "nginx, return 200", 0.6),
    "/v1/consume": ("allot", "/v1/consume", "nginx, return 200", 0.4),
    "the recipe, with 204 at once": ("idle_recipe", "/", "", 0.0),
    "the recipe, with the gate": ("recipe", "/", "the recipe, with 204 at once", 0.8),
}
SCRIPT = """
local requests, turn = {}, 0
function init()
  for tenant = 1, 10000 do
    local quota = "requests/t" .. tenant
    local body = wrk.path == "/v1/consume" and '{"quota":"' .. quota .. '","amount":1}' or nil
    requests[tenant] = wrk.format("POST", nil, {Authorization = "Bearer %s", ["Allot-Quota"] = quota}, body)
  end
end
function request()
  turn = turn %% #requests + 1
  return requests[turn]
end
""" % TOKEN


def free_ports(*names: str) -> dict[str, int]:
    with contextlib.ExitStack() as stack:
        ports = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                 for name in names}
    return ports


@contextlib.contextmanager
def running(command: list[str], port: int, folder: Path) -> Iterator[None]:
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


def nginx(servers: str, port: int, folder: Path) -> contextlib.AbstractContextManager[None]:
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    file = folder / f"{port}.conf"
    file.write_text(f"daemon off; master_process off; pid {port}.pid; events {{}}\n"
                    f"http {{ access_log off; keepalive_requests 1000000; {paths}\n{servers} }}")
    return running(["nginx", "-e", "stderr", "-p", str(folder), "-c", str(file)], port, folder)


def recipe(port: int, gate_port: int) -> str:
    text: str = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(), re.S)[0]
    for theirs, ours in [("listen 80;", f"listen 127.0.0.1:{port};"), (":8780", f":{gate_port}"),
                         ("TOKEN", TOKEN), ("proxy_pass http://127.0.0.1:3000;", "empty_gif;")]:
        if theirs not in text:
            raise RuntimeError(f"the recipe no longer has {theirs}")
        text = text.replace(theirs, ours)
    return text


def measure(port: int, path: str, seconds: int, folder: Path) -> float:
    script = ["--script", str(folder / "tenants.lua")] if path != "/" else []
    output = subprocess.check_output(
        ["wrk", "-t1", "-c64", f"-d{seconds}s", *script, f"http://127.0.0.1:{port}{path}"], text=True)
    if "Non-2xx" in output or "Socket errors" in output:
        raise RuntimeError(output)
    return float(re.findall(r"Requests/sec: *([\d.]+)", output)[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    ports = free_ports("allot", "nginx", "idle", "recipe", "idle_recipe")
    rates: dict[str, list[float]] = {case: [] for case in CASES}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "tenants.lua").write_text(SCRIPT)
        (folder / "allot.toml").write_text(f"""
            quota = [{{name = "requests/*", limit = "1T", window = "day"}}]
            http = {{port = {ports["allot"]}}}
            [[principal]]
            name = "gateway"
            token_sha256 = "{hashlib.sha256(TOKEN.encode()).hexdigest()}"
            scopes = ["reserve"]
            quotas = ["requests"]""")
        stack.enter_context(running(["allotd", "--config", "allot.toml", "--data-dir", "data", "--socket",
                                     str(folder / "allot.sock")], ports["allot"], folder))
        for name, code in [("nginx", 200), ("idle", 204)]:
            server = f"server {{ listen 127.0.0.1:{ports[name]}; return {code}; }}"
            stack.enter_context(nginx(server, ports[name], folder))
        for name, gate in [("recipe", "allot"), ("idle_recipe", "idle")]:
            stack.enter_context(nginx(recipe(ports[name], ports[gate]), ports[name], folder))
        for _ in range(arguments.rounds):
            for case, (name, path, _, _) in CASES.items():
                rates[case].append(measure(ports[name], path, arguments.seconds, folder))

    is_met = True
    print("| Case | Requests a second | Ratio | Target |\n| --- | ---: | ---: | ---: |")
    for case, (_, _, beside, target) in CASES.items():
        ratio = statistics.median(one / other for one, other in zip(rates[case], rates[beside or case]))
        compared = f"{ratio:.2f} | {target}" if beside else " | "
        print(f"| {case} | {statistics.median(rates[case]):,.0f} | {compared} |")
        is_met &= ratio >= target
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
