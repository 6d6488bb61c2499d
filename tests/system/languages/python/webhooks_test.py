"""Webhooks, to receivers on loopback."""

import socket
from typing import Any

from standardwebhooks.webhooks import Webhook

import allot
from business import BUSINESS, Recorder, WithBusiness
from rig import SECRET, eventually


def webhook(url: str, more: str = "") -> str:
    return f'[[webhook]]\nurl = "{url}"\nsecret_file = "webhook-secret"\n{more}\n'


def verified(receiver: Recorder) -> list[Any]:
    return [Webhook(SECRET).verify(each.body, each.headers) for each in receiver.received]


class Webhooks(WithBusiness):
    clock = None  # a signature has its time

    def deliveries(self, token: str = "operator") -> list[Any]:
        return self.http("GET", "/v1/webhooks/deliveries", token=token)["deliveries"]

    def exhaust(self, tenant: str) -> None:
        for _ in range(20):
            self.assertRaises(allot.Exhausted, self.spend, tenant, "40")

    def test_each_kind_is_sent_once_and_a_dead_receiver_delays_no_other(self) -> None:
        silent = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        everything, invoices = Recorder(self), Recorder(self)
        self.reload(BUSINESS.replace('"50.00",', '"50.00", soft = 50,')
                    + webhook(f"http://127.0.0.1:{silent.getsockname()[1]}")
                    + webhook(everything.url + "/in?x=1")
                    + webhook(invoices.url, 'events = ["invoice.closed"]'))
        self.admin.set_tenant("acme", plan="prepaid")
        self.admin.add_credit("acme", "30", key="a")
        self.spend("acme", "23")
        self.spend("acme", "2")
        eventually(lambda: len(everything.received) == 2)
        self.exhaust("acme")
        self.admin.set_tenant("globex", plan="basic", start="2025-01-01")
        self.ask("invoice", "close", "globex", "2025-01")
        eventually(lambda: len(everything.received) == 4 and invoices.received)
        eventually(lambda: sum(each["state"] == "delivered" for each in self.deliveries()) == 5)
        self.restart_at(None)
        self.exhaust("acme")
        self.client.sync()
        self.assertEqual(len(self.deliveries()), 9)

        data = {message["type"]: message["data"] for message in verified(everything)}
        self.assertEqual(data["credit.low"], {"tenant": "acme", "credit": "5.00", "currency": "USD"})
        self.assertEqual([data["quota.threshold"][name] for name in ("quota", "percent")], ["spend/acme", 50])
        self.assertEqual([data["quota.exhausted"][name] for name in ("tenant", "reason")], ["acme", "credit"])
        self.assertEqual([message["data"] for message in verified(invoices)], [
            {"tenant": "globex", "period": "2025-01", "number": 1, "total": "10.00", "currency": "USD"}])
        self.assertEqual({each.path for each in everything.received}, {"/in?x=1"})
        self.assertEqual({(each["data"]["tenant"], each["url"]) for each in self.deliveries("reseller")},
                         {("acme", None)})

    def test_an_early_refusal_does_not_silence_low_credit_or_a_higher_limit(self) -> None:
        receiver = Recorder(self)
        self.reload(BUSINESS + webhook(receiver.url))

        def sent(kind: str, field: str) -> list[object]:
            return sorted(each["data"][field] for each in verified(receiver) if each["type"] == kind)
        self.admin.set_tenant("acme", plan="prepaid")
        self.admin.add_credit("acme", "30", key="a")
        self.exhaust("acme")
        eventually(lambda: sent("credit.low", "credit") == ["30.00"])
        self.spend("acme", "29")
        eventually(lambda: sent("credit.low", "credit") == ["1.00", "30.00"])
        self.spend("globex", "20")
        self.exhaust("globex")
        eventually(lambda: len(sent("quota.exhausted", "limit")) == 2)
        self.admin.set_tenant("globex", plan="pro")
        self.spend("globex", "470")
        self.exhaust("globex")
        eventually(lambda: sent("quota.exhausted", "limit") == [50_000_000, 50_000_000, 500_000_000])

    def test_a_failure_is_tried_again_across_a_restart_with_the_same_id(self) -> None:
        elsewhere = Recorder(self)
        receiver = Recorder(self, lambda _: (307, {"Location": elsewhere.url}, b""))
        self.reload(BUSINESS + webhook(receiver.url))
        self.spend("globex", "40")
        self.exhaust("globex")
        eventually(lambda: [each["attempts"] for each in self.deliveries()] == [2])
        [delivery] = self.deliveries()
        self.assertEqual((delivery["state"], delivery["result"][:8]), ("pending", "HTTP 307"))
        self.daemon.kill()
        receiver.answer = lambda _: (200, {}, b"thanks")
        self.restart_at(None)
        eventually(lambda: self.deliveries()[0]["state"] == "delivered")
        sent = len(receiver.received)
        path = f"/v1/webhooks/deliveries/{delivery['id']}/resend"
        self.http("POST", path, token="reseller", code=404)
        self.ask("webhook", "resend", delivery["id"])
        eventually(lambda: len(receiver.received) == sent + 1)
        self.assertEqual({(each.headers["webhook-id"], each.body) for each in receiver.received},
                         {(delivery["id"], receiver.received[0].body)})
        self.assertEqual(elsewhere.received, [])
        self.assertEqual(self.ask("webhook", "list")["type"], "quota.exhausted")

    def test_a_message_is_sent_again_to_an_address_that_was_corrected(self) -> None:
        receiver = Recorder(self, lambda request: (200 if request.path == "/right" else 404, {}, b""))
        self.reload(BUSINESS + webhook(receiver.url + "/wrong"))
        self.spend("globex", "40")
        self.exhaust("globex")
        eventually(lambda: receiver.received)
        self.reload(BUSINESS + webhook(receiver.url + "/right"))
        self.ask("webhook", "resend", receiver.received[0].headers["webhook-id"])
        eventually(lambda: receiver.received[-1].path == "/right")
        self.assertEqual(receiver.received[-1].body, receiver.received[0].body)

    def test_invoices_wait_in_the_ledger_for_a_receiver_that_is_down(self) -> None:
        up, down = Recorder(self), Recorder(self, lambda _: (503, {}, b""))
        self.reload(BUSINESS + webhook(up.url) + webhook(down.url))
        self.http("POST", "/v1/tenants", {"tenants": [
            {"tenant": f"t{number}", "plan": "basic", "from": "2025-01-01"} for number in range(3100)]})
        self.ask("invoice", "close", "--all", "2025-01")
        eventually(lambda: len(up.received) == 3100)
        self.assertLessEqual(self.ask("status")["pending_deliveries"], 3001)
        down.answer = up.answer
        eventually(lambda: len({each.headers["webhook-id"] for each in down.received}) == 3100)

    def test_a_bad_entry_is_refused(self) -> None:
        for entry, complaint in [(webhook("ftp://127.0.0.1"), "url"),
                                 (webhook("http://127.0.0.1:1", 'events = ["quota.full"]'), "quota.full"),
                                 (webhook("http://127.0.0.1:1").replace("webhook-secret", "none"), "none"),
                                 (webhook("http://127.0.0.1:1").replace("webhook-secret", "allot.toml"),
                                  "whsec_")]:
            self.assertIn(complaint, self.refusal_of_config(BUSINESS + entry))
