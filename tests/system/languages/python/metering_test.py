from dataclasses import replace
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

import allot
from rig import WithDaemon

EVENT = allot.UsageEvent(tenant="acme", meter="tokens", source="gateway", id="r-1", quantity=1250,
                         time=datetime(2024, 10, 1, 1, tzinfo=timezone(timedelta(hours=9))),
                         dimensions={"model": 'lárge "1"'})


class Metering(WithDaemon):
    config = """meter = [{name = "tokens", unit = "token"}]
                price = [{meter = "tokens", version = "a", unit_price = "2"}]"""

    def test_each_event_has_its_receipt_and_the_invoice_adds_up(self) -> None:
        producer = allot.Producer(self.socket)
        first = producer.send(EVENT)
        self.assertTrue(first)
        receipts = producer.send_many([
            EVENT.to_json().encode(),
            replace(EVENT, quantity=1),
            replace(EVENT, id="r-2", meter="nothing"),
            "{",
            {"specversion": "1.0", "id": "r-3", "source": "gateway", "type": "tokens", "subject": "acme",
             "time": EVENT.time, "data": {"quantity": Decimal("0.25")}},
            replace(EVENT, id="r-4", quantity=Decimal("1E+3"))])
        self.assertEqual([(receipt.verdict, bool(receipt), receipt.code) for receipt in receipts[2:]],
                         [("invalid", False, "unknown_meter"), ("invalid", False, "malformed_json"),
                          ("accepted", True, None), ("accepted", True, None)])
        self.assertEqual((receipts[0].verdict, receipts[0].fact), (allot.Verdict.DUPLICATE, first.fact))
        self.assertIs(receipts[1].verdict, allot.Verdict.CONFLICT)
        self.assertIsNotNone(receipts[1].set_aside)
        self.assertTrue(producer.send(replace(EVENT, id="r-5", corrects="r-1", quantity=-250, reason="why")))
        self.assertEqual(self.ask("invoice", "show", "acme", "2024-09")["total"], "4000.50")
        self.stop_daemon()
        self.assertIs(producer.send(EVENT).verdict, allot.Verdict.UNAVAILABLE)

    def test_inexact_events_are_refused_early(self) -> None:
        self.assertRaises(allot.Invalid, replace, EVENT, time=datetime(2024, 9, 1))
        self.assertRaises(TypeError, replace, EVENT, quantity=0.1)
        producer: Any = allot.Producer(self.socket)
        self.assertRaises(TypeError, producer.send, 1)
        self.assertRaises(TypeError, producer.send_many, "{}")
