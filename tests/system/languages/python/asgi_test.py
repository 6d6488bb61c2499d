"""allot.asgi under real uvicorn workers, with FastAPI."""

import http.client
import json
import os
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import allot
from rig import PATIENCE, WithDaemon, eventually
from servers import examples, limit_headers, start_uvicorn


class WithServer(WithDaemon):
    config = """
        quota = [{name = "tokens/*", limit = 100}, {name = "daily/*", limit = 50, window = "day"},
                 {name = "jobs", limit = 500, kind = "concurrency"},
                 {name = "spend/*", kind = "budget", limit = "1.00"}]
        meter = [{name = "out", dimensions = ["model"]}]
        price = [{meter = "out", version = "a", where = {model = "large"}, unit_price = "0.01"}]
        billing = {budget = "spend/{tenant}"}"""

    def serve(self, *options: str, **variables: str) -> None:
        shutil.copy(Path(__file__).with_name("asgi_app.py"), self.folder)
        self.environment |= variables
        self.port = start_uvicorn(self, "asgi_app:app", *options)

    def send(self, path: str, body: object = None, **headers: str) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        self.addCleanup(connection.close)
        connection.request("GET" if body is None else "POST", path,
                           None if body is None else json.dumps(body),
                           {name.replace("_", "-"): value for name, value in headers.items()})
        return connection

    def call(self, path: str, body: object = None, **headers: str) -> http.client.HTTPResponse:
        return self.enterContext(self.send(path, body, **headers).getresponse())

    def assert_settled(self, quota: str, committed: int) -> None:
        eventually(lambda: self.client.query(quota).reserved == self.client.query("jobs").reserved == 0)
        self.assert_usage(quota, committed, 0)

    def let_handlers_go(self) -> None:
        (self.folder / "go").touch()


class Settling(WithServer):
    def test_each_way_that_a_handler_ends(self) -> None:
        self.serve()
        for number, (query, code, spent) in enumerate([
                ("", 200, 40), ("commit=7", 200, 7), ("commit=0", 200, 0), ("progress=9", 200, 9),
                ("progress=9&commit=5", 200, 5), ("progress=9&release=1", 200, 0), ("code=404", 404, 40),
                ("code=502", 502, 0), ("fail=1", 500, 0), ("progress=9&fail=1", 500, 9),
                ("commit=7&fail=1", 500, 7), ("commit=70", 200, 40), ("progress=70", 200, 40),
                ("commit=-1", 500, 0)]):
            with self.subTest(query):
                self.assertEqual(self.call(f"/work?{query}", tenant=str(number)).status, code)
                self.assert_settled(f"tokens/{number}", spent)

    def test_a_stream_outlives_its_ttl(self) -> None:
        self.serve(TTL="1")
        response = self.call("/stream")
        response.readline()
        time.sleep(2.5)
        self.assert_usage("tokens/acme", 0, 40)
        self.let_handlers_go()
        self.assertEqual(response.read(), b"done\n")
        self.assert_settled("tokens/acme", 30)

    def test_a_stream_that_is_cut_short_pays_for_its_progress_or_else_whole(self) -> None:
        self.serve()
        for tenant, query, spent in [("a", "progress=9", 9), ("b", "", 40)]:
            connection = self.send(f"/stream?{query}", tenant=tenant)
            with connection.getresponse() as response:
                response.readline()
            connection.close()
            self.assert_settled(f"tokens/{tenant}", spent)
        self.let_handlers_go()
        with self.assertRaises(http.client.IncompleteRead):
            self.call("/stream?progress=9&fail=1").read()
        self.assert_settled("tokens/acme", 9)

    def test_a_priced_estimate_from_the_body(self) -> None:
        self.serve()
        body = {"model": "large", "max": 60, "used": 25, "padding": "x" * 200_000}
        self.assertEqual(json.load(self.call("/priced", body)), body)
        for body, code in [({"code": 422}, 422), ({"max": 76}, 429), ({"model": "other"}, 400),
                           ({"max": -1}, 400), ({"max": 2**70}, 429), ({"padding": "x" * 300_000}, 413)]:
            self.assertEqual(self.call("/priced", {"model": "large", "max": 60} | body).status, code,
                             list(body))
        with socket.create_connection(("127.0.0.1", self.port)) as half_sent:
            half_sent.sendall(b"POST /priced HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n{")
        self.assertEqual(self.call("/health").status, 200)
        self.assert_settled("spend/acme", 250_000)
        self.assertNotIn("Traceback", (self.folder / "server.log").read_text())

    def test_a_websocket_holds_until_it_closes(self) -> None:
        self.serve()
        address = f"ws://127.0.0.1:{self.port}/socket"
        options = {"additional_headers": {"amount": "60"}, "proxy": None, "open_timeout": PATIENCE}
        with connect(address, **options) as first:
            self.assertEqual(first.response.headers["x-ratelimit-remaining"], "40")
            first.send("hello")
            self.assertEqual(first.recv(), "hello")
            with self.assertRaises(InvalidStatus) as refused:
                connect(address, **options)
            self.assertEqual(refused.exception.response.status_code, 429)
        self.assert_settled("tokens/acme", 5)


class Refusing(WithServer):
    def test_a_refusal_describes_the_name_that_refused_though_another_has_less_left(self) -> None:
        self.serve()
        self.enterContext(self.client.reserve("jobs", 498, ttl=600))
        self.client.consume("tokens/acme", 70)
        self.client.consume("spend/acme", 700_000)
        for refused, policy, left in [
                (self.call("/work"), '"default";q=100', "30"),
                (self.call("/priced", {"model": "large", "max": 60}), '"default";q=1000000', "300000")]:
            self.assertEqual((refused.status, refused.headers["ratelimit-policy"]), (429, policy))
            self.assertEqual(refused.headers["x-ratelimit-remaining"], left)

    def test_headers_and_statuses(self) -> None:
        self.serve()
        granted = self.call("/work")
        self.assertEqual(granted.headers.get_all("x-ratelimit-limit"), ["100"])
        self.assertEqual(limit_headers(granted.headers), {
            "x-ratelimit-limit": "100", "x-ratelimit-remaining": "60", "x-ratelimit-reset": "0",
            "ratelimit": '"default";r=60', "ratelimit-policy": '"default";q=100'})
        self.assertEqual(limit_headers(self.call("/health").headers), {})

        self.client.consume("daily/acme", 45)
        refused = self.call("/work", pool="daily")
        self.assertEqual((refused.status, json.load(refused)), (429, {"status": "exhausted"}))
        reset = int(refused.headers["x-ratelimit-reset"])
        self.assertAlmostEqual(reset, self.client.query("daily/acme").resets_at - time.time(), delta=PATIENCE)
        self.assertAlmostEqual(int(refused.headers["retry-after"]), reset, delta=1)
        self.assertEqual(refused.headers["ratelimit"], f'"default";r=5;t={reset}')

        for headers, code, status in [({"amount": "101"}, 429, "never_fits"),
                                      ({"pool": "other"}, 403, "unknown_quota"),
                                      ({"tenant": "x" * 300}, 400, "invalid")]:
            refused = self.call("/work", **headers)
            self.assertEqual((refused.status, json.load(refused)), (code, {"status": status}))
            self.assertNotIn("retry-after", refused.headers)
        self.call("/work", tenant="acme/*")
        self.assert_settled(allot.quota_name("tokens", "acme/*"), 40)
        self.assert_settled("tokens/acme", 40)

    def test_with_no_daemon_it_fails_closed_and_then_recovers(self) -> None:
        self.stop_daemon()
        self.serve()
        for _ in ("before it has connected", "and after"):
            self.assertEqual((self.call("/work").status, self.call("/health").status), (503, 200))
            self.start_daemon()
            eventually(lambda: self.call("/work?commit=10").status == 200)
            self.stop_daemon()
        self.start_daemon()
        self.assertEqual(self.ask("query", "tokens/acme")["committed"], 20)

    def test_a_request_may_queue(self) -> None:
        self.serve(WAIT=str(PATIENCE))
        with self.client.reserve("tokens/acme", 100):
            queued = self.send("/work")
            self.await_waiters("tokens/acme", 1)
            self.assertEqual(self.call("/health").status, 200)
        self.assertEqual(self.enterContext(queued.getresponse()).status, 200)
        self.assert_settled("tokens/acme", 40)


class Workers(WithServer):
    def test_workers_share_the_limit_and_a_killed_one_pays_for_its_progress(self) -> None:
        self.serve("--workers", "2", "--timeout-worker-healthcheck", "60")
        workers = set()
        eventually(lambda: workers.add(self.call("/health", connection="close").read()) or len(workers) == 2)
        with ThreadPoolExecutor(50) as pool:
            responses = list(pool.map(lambda _: self.call("/stream?progress=3", amount="10"), range(50)))
        self.assertEqual(sorted(response.status for response in responses), [200] * 10 + [429] * 40)
        pids = [int(response.readline()) for response in responses if response.status == 200]
        self.assert_usage("tokens/acme", 0, 100)

        os.kill(pids[0], signal.SIGKILL)
        lost = pids.count(pids[0])
        eventually(lambda: self.client.query("tokens/acme").reserved == 10 * (10 - lost))
        self.let_handlers_go()
        self.assert_settled("tokens/acme", 3 * lost + 10 * (10 - lost))
        self.assertEqual(self.call("/work", tenant="globex").status, 200)


class Manual(WithServer):
    config = examples("toml")[0]

    def test_its_first_example(self) -> None:
        (self.folder / "app.py").write_text(examples("python")[0])
        self.port = start_uvicorn(self, "app:app")
        response = self.call("/count?to=3", x_tenant="acme")
        self.assertEqual((response.status, response.read()), (200, b"1\n2\n3\n"))
        self.assertEqual(response.headers["ratelimit-policy"], '"default";q=10')
        eventually(lambda: self.client.query("tokens/acme").committed == 3)
        self.assert_usage("tokens/acme", 3, 0)
