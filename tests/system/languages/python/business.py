"""A daemon that sells usage of two models, with HTTP on loopback; and a server that records its requests."""

import hashlib
import http.client
import http.server
import json
import threading
import unittest
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import allot
from rig import PATIENCE, WithDaemon, eventually


def price(meter: str, model: str | None, terms: str, version: str = "a") -> str:
    where = "" if model is None else f"where = {{ model = {json.dumps(model)} }}"
    return f'[[price]]\nmeter = "{meter}"\nversion = "{version}"\n{where}\n{terms}\n'


def principal(name: str, more: str) -> str:
    digest = hashlib.sha256(name.encode()).hexdigest()
    return f'[[principal]]\nname = "{name}"\ntoken_sha256 = "{digest}"\n{more}\n'


BUSINESS = """
quota = [{name = "spend/*", kind = "budget", limit = "50.00", window = "month"},
         {name = "requests/*", rate = "10/s"}, {name = "tokens/*", limit = 1000, window = "month"}]
meter = [{name = "in", dimensions = ["model", "region"]}, {name = "out", dimensions = ["model"]},
         {name = "cached", dimensions = ["model"]}]
[billing]
budget = "spend/{tenant}"
lateness = "0s"
idle_after = "1ms"
[http]
port = 0
[[plan]]
name = "basic"
fee = "10"
quotas = [{name = "seats/{tenant}", limit = 3}]
[[plan]]
name = "pro"
fee = "49"
included = "20"
quotas = [{name = "requests/{tenant}", rate = "100/s"}, {name = "spend/{tenant}", limit = "500.00"}]
[[plan]]
name = "prepaid"
prepaid = true
""" + "".join([
    price("in", "small", 'unit_price = "0.00000015"'), price("out", "small", 'unit_price = "0.0000006"'),
    price("in", "large", 'unit_price = "0.001"'), price("out", "large", 'unit_price = "0.01"'),
    price("cached", "large", 'unit_price = "0.0001"'),
    principal("operator", 'scopes = ["operate", "reserve", "query", "read", "monitor"]\n'
                          'tenants = ["*"]\nquotas = ["*"]'),
    principal("reseller", 'scopes = ["operate"]\ntenants = ["acme"]'),
])
LARGE = {"model": "large"}
SMALL = {"model": "small"}


class WithBusiness(WithDaemon):
    config = BUSINESS
    clock: str | None = "2025-06-10 12:00:00"

    def setUp(self) -> None:
        super().setUp()
        self.admin = allot.Admin(self.socket)

    def reload(self, config: str) -> None:
        self.config = config
        self.write_config()
        self.ask("reload")

    def refusal_of_config(self, config: str) -> str:
        self.config = config
        self.write_config()
        return self.refusal("reload")["message"]

    def request(self, method: str, path: str, body: object = None, token: str = "operator",
                headers: dict[str, str] | None = None) -> tuple[http.client.HTTPResponse, str]:
        address = self.ask("status")["http"].removeprefix("http://")
        connection = http.client.HTTPConnection(address, timeout=PATIENCE)
        self.addCleanup(connection.close)
        connection.request(method, path, None if body is None else json.dumps(body),
                           {"Authorization": f"Bearer {token}"} | (headers or {}))
        response = connection.getresponse()
        return response, response.read().decode()

    def http(self, method: str, path: str, body: object = None, *, code: int = 200,
             token: str = "operator") -> Any:
        response, text = self.request(method, path, body, token)
        self.assertEqual(response.status, code, text)
        return json.loads(text)

    def spend(self, tenant: str, dollars: str) -> allot.Balance:
        return self.client.consume(f"spend/{tenant}", {"out": int(Decimal(dollars) * 100)}, dimensions=LARGE)

    def ingest(self, tenant: str, id: str, time: str, meter: str, quantity: int, **data: object) -> None:
        [receipt] = allot.Producer(self.socket).send_many([
            {"specversion": "1.0", "id": id, "source": "test", "type": meter, "subject": tenant, "time": time,
             "data": {"quantity": quantity, **data}}])
        self.assertTrue(receipt, receipt)

    def lines(self, tenant: str, period: str = "2025-06") -> list[tuple[str, str]]:
        return [(line["description"], line["amount"]) for line in self.admin.invoice(tenant, period)["lines"]]


class WithPrepaid(WithBusiness):
    def setUp(self) -> None:
        super().setUp()
        self.admin.set_tenant("acme", plan="prepaid")

    def assert_credit(self, dollars: str) -> None:
        self.assertEqual(self.admin.tenant("acme")["credit"], dollars)
        eventually(lambda: self.client.query("spend/acme").available == Decimal(dollars) * 10**6)


@dataclass
class Received:
    method: str
    path: str
    headers: dict[str, str]
    body: bytes


class Recorder(http.server.ThreadingHTTPServer):
    """`answer` gives each request's status, headers and body."""

    def __init__(self, test: unittest.TestCase,
                 answer: Callable[[Received], tuple[int, dict[str, str], bytes]] = lambda _: (204, {}, b"")):
        self.received: list[Received] = []
        self.answer = answer
        recorder = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                request = Received(self.command, self.path, headers, body)
                status, headers, body = recorder.answer(request)
                recorder.received.append(request)
                self.send_response(status)
                for name, value in (headers | {"Content-Length": str(len(body))}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST

            def log_message(self, *arguments: object) -> None:
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        test.addCleanup(self.server_close)
        test.addCleanup(self.shutdown)
