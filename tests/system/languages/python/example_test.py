"""The gateway example and its receiver, under a real pre-fork server."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import ROUND_HALF_UP, Decimal
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from business import Received, Recorder
from rig import PATIENCE, SOURCE, WithDaemon, eventually

EXAMPLE = SOURCE / "docs/examples/gateway"
PRICES = {("small", "in"): "0.0015", ("small", "out"): "0.006", ("large", "in"): "0.025",
          ("large", "out"): "0.1"}


def cents(amount: Decimal) -> int:
    return int((amount * 100).quantize(Decimal(1), ROUND_HALF_UP))


class StripeStandIn:
    """It fails once, part-way through an invoice."""

    def __init__(self) -> None:
        self.objects: dict[str, list[dict[str, Any]]] = {"invoices": [], "invoiceitems": []}
        self.failures = 1

    def __call__(self, request: Received) -> tuple[int, dict[str, str], bytes]:
        kind, *rest = urlsplit(request.path).path.split("/")[2:]
        objects = self.objects[kind]
        if request.method == "GET":
            answer: Any = {"object": "list", "data": objects, "has_more": False}
        elif rest:
            answer = objects[0] = objects[0] | {"status": "open"}
        elif len(objects) == 2 and self.failures:
            self.failures -= 1
            return 400, {}, b'{"error": {"type": "invalid_request_error", "message": "not now"}}'
        else:
            answer = {"id": f"id_{len(objects)}", "object": kind[:-1], "status": "draft"}
            objects.append(answer := answer | dict(parse_qsl(request.body.decode())))
        return 200, {}, json.dumps(answer).encode()


class Business(WithDaemon):
    clock = "2025-06-06 12:00:00"

    def setUp(self) -> None:
        self.gateway, receiver = (self.enterContext(socket.create_server(("127.0.0.1", 0))) for _ in range(2))
        self.config = (EXAMPLE / "allot.toml").read_text().replace("8001", str(receiver.getsockname()[1]))
        super().setUp()
        self.stripe = StripeStandIn()
        stripe = Recorder(self, self.stripe)
        self.environment |= {"STRIPE_API_KEY": "sk_test_0", "STRIPE_API_BASE": stripe.url}
        for listener, application, workers in [(self.gateway, "gateway:app", "4"),
                                               (receiver, "receiver:app", "1")]:
            self.start(sys.executable, "-B", "-m", "gunicorn", "--preload", "--workers", workers, "--bind",
                       f"fd://{listener.fileno()}", "--pythonpath", EXAMPLE, application,
                       pass_fds=[listener.fileno()], stderr=subprocess.DEVNULL)
        self.used: Counter[tuple[str, str]] = Counter()

    def post(self, path: str, **body: object) -> http.client.HTTPResponse:
        connection = http.client.HTTPConnection("127.0.0.1", self.gateway.getsockname()[1], timeout=PATIENCE)
        self.addCleanup(connection.close)
        connection.request("POST", path, json.dumps(body))
        return self.enterContext(connection.getresponse())

    def complete(self, model: str, words: int, max_tokens: int, tenant: str = "acme") -> Any:
        return self.post(f"/{tenant}/complete", model=model, prompt="a " * words, max_tokens=max_tokens)

    def use(self, model: str, calls: int) -> None:
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(lambda _: self.complete(model, 5, 20).read(), range(calls)))
        self.assertEqual(answers, [b"a " * 15] * calls)
        self.used.update({(model, "in"): 5 * calls, (model, "out"): 15 * calls})

    def kill_a_worker_in_mid_stream(self) -> None:
        stream = self.complete("small", 300, 900)
        heard = len(stream.read(20).split())
        pid = self.ask("holds", "spend/acme")["pid"]
        os.kill(pid, signal.SIGKILL)
        try:
            while part := stream.read(2):
                heard += len(part.split())
        except http.client.IncompleteRead:
            pass
        eventually(lambda: self.client.query("spend/acme").reserved == 0)
        rows = self.ask("usage", "acme", "2025-06", "--meter", "output_tokens", "--group", "model")["usage"]
        billed = int(rows[-1]["quantity"]) - self.used["small", "out"]
        self.assertIn(billed - heard, (0, 1))  # a token is reported just before it is sent
        self.used.update({("small", "in"): 300, ("small", "out"): billed})

    def test_from_signup_to_stripe(self) -> None:
        self.assertEqual(self.complete("small", 1, 1).status, 403)
        self.assertEqual(self.post("/acme/plan", plan="starter").status, 200)
        for _ in range(2):
            paid = json.load(self.post("/acme/payments", id="p", amount="25.00"))
            self.assertEqual(paid["credit"], "25.00")
        self.use("small", 12)
        self.use("large", 8)
        self.assertEqual(self.complete("huge", 1, 1).status, 400)
        self.kill_a_worker_in_mid_stream()
        self.restart_at("2025-06-19 09:00:00")
        self.assertEqual(json.load(self.post("/acme/plan", plan="pro"))["plan"], "pro")
        self.use("large", 16)

        self.restart_at(None)
        self.post("/globex/plan", plan="starter").read()
        self.post("/globex/payments", id="p", amount="0.35").read()
        self.assertEqual(self.complete("large", 2, 3, "globex").read(), b"a a a ")
        self.assertEqual(self.complete("small", 1, 1, "globex").status, 429)
        self.assertEqual(self.ask("tenant", "show", "globex")["credit"], "0.00")

        usage = sum(cents(Decimal(PRICES[key]) * count) for key, count in self.used.items())
        due = usage + cents(Decimal(49) * 12 / 30) - cents(Decimal(20) * 12 / 30) - 2500
        self.assertEqual(cents(Decimal(self.ask("invoice", "close", "acme", "2025-06")["total"])), due)
        eventually(lambda: [each["status"] for each in self.stripe.objects["invoices"]] == ["open"])
        self.assertEqual(sum(int(item["amount"]) for item in self.stripe.objects["invoiceitems"]), due)
        self.assertEqual(self.stripe.failures, 0)

        def delivered() -> set[tuple[str, str]]:
            rows = self.output_of("allot", "--json", "webhook", "list", "--state", "delivered").splitlines()
            return {(row["type"], row["data"]["tenant"]) for row in map(json.loads, rows)}
        eventually(lambda: delivered() >= {("quota.exhausted", "globex"), ("credit.low", "globex"),
                                           ("invoice.closed", "acme")})
        self.stop_daemon()
        self.assertEqual(self.complete("small", 1, 1).status, 503)
