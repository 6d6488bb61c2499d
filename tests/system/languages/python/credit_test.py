"""Prepaid credit."""

import contextlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import allot
from business import BUSINESS, LARGE, SMALL, WithPrepaid, price
from rig import eventually

WORKER = """
import random, sys
draw = random.Random(int(input()))
print("connected", flush=True)
while True:
    try:
        hold = client.reserve({"spend/acme": {"in": 30, "out": 30}, "tokens/acme": 0}, bind_to_process=True,
                              dimensions={"model": draw.choice(["small"] * 30 + ["large"])}, ttl=600)
        for out in range(draw.randrange(4)):
            hold.progress({"in": 30, "out": out})
        hold.commit({"in": 30, "out": draw.randrange(3, 31)}) if draw.random() < 0.8 else hold.release()
    except (allot.Exhausted, allot.Unavailable):
        pass
"""


class Credit(WithPrepaid):
    def test_top_ups_add_up_once_for_each_key(self) -> None:
        with self.assertRaises(allot.Exhausted) as refusal:
            self.spend("acme", "0.01")
        self.assertEqual((refusal.exception.cause, refusal.exception.retry_after), ("credit", None))
        self.assertEqual(str(refusal.exception), "exhausted at 'spend/acme': 0 available; "
                                                 "the tenant's credit does not cover what that costs")
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda each: self.admin.add_credit("acme", "0.50", key=str(each % 20)),
                                    range(60)))
        self.assertEqual(sum(not answer["replayed"] for answer in answers), 20)
        self.assertRaises(allot.KeyConflict, self.admin.add_credit, "acme", "0.51", key="0")
        for amount in ("-1", "0", "0.001", 0.5, "1e40", None):
            self.http("POST", "/v1/tenants/acme/credits", {"amount": amount, "key": "bad"}, code=400)
        self.assertIn("-5", self.refusal("credit", "add", "acme", "-5", "--key", "bad")["message"])
        self.assert_credit("10.00")
        self.spend("acme", "10")
        call = {"quota": "spend/acme", "usage": {"in": 1}, "dimensions": SMALL}
        self.http("POST", "/v1/consume", call, code=429)
        self.assertEqual(self.admin.invoice("acme", "2025-06")["total"], "0.00")

    def test_a_tenant_that_becomes_prepaid_shows_its_debt_before_any_top_up(self) -> None:
        self.spend("globex", "3")
        self.admin.set_tenant("globex", plan="prepaid")
        self.assertEqual(self.admin.tenant("globex")["overdrawn"], "3.00")
        listed = self.http("GET", "/v1/tenants")["tenants"]
        self.assertEqual([each.get("overdrawn") for each in listed], [None, "3.00"])

    def test_the_cause_is_credit_whenever_the_next_window_would_not_help(self) -> None:
        def refusal(dollars: str) -> tuple[str | None, bool]:
            with self.assertRaises(allot.Exhausted) as raised:
                self.spend("acme", dollars)
            return raised.exception.cause, raised.exception.retry_after is not None
        self.admin.add_credit("acme", "50", key="as much as the limit")
        self.spend("acme", "49")
        self.assertEqual(refusal("1.01"), ("credit", False))
        self.admin.add_credit("acme", "1", key="more")
        self.assertEqual([refusal("2"), refusal("2.01")], [(None, True), ("credit", False)])
        self.admin.add_credit("acme", "9000", key="much more")
        self.assertEqual(refusal("50"), (None, True))

    def test_credit_that_no_invoice_has_taken_is_accounted_for(self) -> None:
        self.admin.add_credit("acme", "6", key="first")
        self.spend("acme", "1")
        self.assertNotIn("not_invoiced", self.admin.tenant("acme"))
        self.client.consume("spend/acme", 2_000_000)
        self.client.sync()
        tenant = self.admin.tenant("acme")
        self.assertEqual((tenant["credit"], tenant["credits"][0]["left"], tenant["not_invoiced"]),
                         ("3.00", "5.00", "2.00"))
        self.assertIn("2.00 has been spent", self.output_of("allot", "tenant", "show", "acme"))

    def test_plain_amounts_come_off_included_usage_before_credit(self) -> None:
        self.reload(BUSINESS + '[[plan]]\nname = "trial"\nprepaid = true\nincluded = "5"\n')
        self.ask("tenant", "set", "globex", "--plan", "trial", "--from", "2025-06-01")
        self.client.consume("spend/globex", 4_000_000)
        self.assertNotIn("overdrawn", self.admin.tenant("globex"))
        self.admin.add_credit("globex", "10", key="a")
        self.client.consume("spend/globex", 3_000_000)
        self.client.sync()
        self.assertEqual(self.admin.tenant("globex")["credit"], "8.00")

    def test_a_refusal_and_explain_say_what_the_credit_leaves(self) -> None:
        self.admin.add_credit("acme", "10", key="a")
        self.spend("acme", "7.50")
        call = {"quota": "spend/acme", "usage": {"out": 251}, "dimensions": LARGE}
        words = ("spend/acme", "out=251", "--dimension", "model=large")
        for answer in (self.http("POST", "/v1/consume", call, code=429), self.refusal("consume", *words)):
            self.assertEqual(answer["message"],
                             '"spend/acme" has 2.50 left; '
                             "the tenant's credit does not cover what that costs")
        explained = self.refusal("explain", *words)
        self.assertEqual((explained["status"], explained["amount"]), ("exhausted", 2_510_000))
        self.assertEqual((explained["levels"][-1]["credit"], explained["levels"][-1]["reason"]),
                         (2_500_000, "too little of the tenant's credit is left"))
        self.admin.add_credit("acme", "100", key="b")
        self.assertEqual(self.refusal("explain", "spend/acme", "43.00")["levels"][-1]["reason"],
                         "too little is left")
        self.assertIn("would hold 2.51.\nA reserve would be granted",
                      self.output_of("allot", "explain", *words))
        self.assertEqual(self.refusal("explain", "spend/acme", "out=1")["status"], "unpriced")
        self.assertEqual(self.refusal("explain", "tokens/acme", "out=1")["status"], "invalid")
        self.ask("tenant", "suspend", "acme")
        self.assertEqual(self.refusal("explain", *words)["status"], self.refusal("consume", *words)["status"])

    def test_the_limit_and_the_credit_both_hold_and_credit_outlasts_a_window(self) -> None:
        self.admin.add_credit("acme", "70", key="a")
        self.spend("acme", "50")
        self.assertRaises(allot.Exhausted, self.spend, "acme", "0.01")
        self.restart_at("2025-06-30 23:59:59")
        eventually(lambda: self.client.query("spend/acme").committed == 0)
        self.assert_credit("20.00")
        self.assertRaises(allot.Exhausted, self.client.consume, "spend/acme", 20_000_001)
        self.client.consume("spend/acme", 5_000_000)
        self.assert_credit("15.00")

    def test_the_earliest_to_expire_is_spent_first_and_the_rest_of_it_goes(self) -> None:
        self.admin.add_credit("acme", "10", key="lasting")
        self.admin.add_credit("acme", "8", key="late", expires="2025-08-01")
        self.ask("credit", "add", "acme", "5", "--key", "trial", "--expires", "2025-06-15")
        self.spend("acme", "3")
        self.restart_at("2025-06-14 23:59:58")
        self.assertEqual(self.client.query("spend/acme").available, 20_000_000)
        eventually(lambda: self.client.query("spend/acme").available == 18_000_000)
        self.spend("acme", "1")
        self.assert_credit("17.00")
        self.assertEqual([(each["left"], each["expired"]) for each in self.admin.tenant("acme")["credits"]],
                         [("0.00", "2.00"), ("7.00", "0.00"), ("10.00", "0.00")])
        self.restart_at("2025-08-01 00:00:00")
        self.assert_credit("10.00")
        self.ask("invoice", "close", "acme", "2025-06")
        self.assertEqual(self.lines("acme"), [("out (model=large)", "4.00"), ("Top-up trial", "-3.00"),
                                              ("Top-up late", "-1.00")])
        self.assert_credit("10.00")
        self.assertEqual([each["expired"] for each in self.admin.tenant("acme")["credits"]],
                         ["2.00", "7.00", "0.00"])
        self.assertIn("has expired", self.output_of("allot", "credit", "add", "acme", "1", "--key", "slip",
                                                    "--expires", "2024-09-01"))

    def test_a_top_up_pays_late_usage_of_a_period_that_closed_before_it(self) -> None:
        self.admin.add_credit("acme", "10", key="a")
        self.spend("acme", "10")
        self.restart_at("2025-07-03 00:00:00")
        self.ask("invoice", "close", "acme", "2025-06")
        self.ingest("acme", "late", "2025-06-15T00:00:00Z", "out", 500, model="large")
        self.assertEqual(self.admin.tenant("acme")["overdrawn"], "5.00")
        self.admin.add_credit("acme", "20", key="b")
        for step in (lambda: None, lambda: self.restart_at("2025-08-03 00:00:00"),
                     lambda: self.ask("invoice", "close", "acme", "2025-07")):
            step()
            self.assert_credit("15.00")
            self.assertEqual([amount for _, amount in self.lines("acme", "2025-07")], ["5.00", "-5.00"])
        self.assertEqual(self.lines("acme", "2025-08"), [])
        self.ingest("acme", "refund", "2025-06-15T00:00:00Z", "out", -500, corrects="late")
        for step in (lambda: None, lambda: self.restart_at("2025-09-03 00:00:00"),
                     lambda: self.ask("invoice", "close", "acme", "2025-08")):
            step()
            self.assert_credit("20.00")
            self.assertEqual([amount for _, amount in self.lines("acme", "2025-08")], ["-5.00", "5.00"])

    def test_whatever_the_invoice_takes_of_it_is_gone(self) -> None:
        self.admin.add_credit("acme", "30", key="a")
        self.ingest("acme", "now", "2025-06-09T00:00:00Z", "out", 200, model="large")
        self.assertEqual(self.client.query("spend/acme").available, 28_000_000)
        self.ingest("acme", "old", "2025-05-09T00:00:00Z", "out", 500, model="large")
        eventually(lambda: self.client.query("spend/acme").available == 23_000_000)
        self.ingest("acme", "refund", "2025-06-09T00:00:00Z", "out", -100, corrects="now")
        self.assert_credit("24.00")
        self.reload(BUSINESS.replace("prepaid = true", 'prepaid = true\nfee = "9"\nincluded = "3"'))
        self.assertEqual(self.admin.tenant("acme")["credit"], "25.00")  # 2.10 is included, for 21 days
        self.assertEqual(self.client.query("spend/acme").available, 26_100_000)
        self.restart_at("2025-07-01 00:00:00")
        self.assertEqual(self.admin.tenant("acme")["credit"], "18.70")
        self.assertEqual(self.client.query("spend/acme").available, 21_700_000)

    def test_included_usage_is_there_when_a_signup_is_answered(self) -> None:
        self.reload(BUSINESS.replace("prepaid = true", 'prepaid = true\nincluded = "30"'))
        for tenant in ("first", "second", "third"):
            self.admin.set_tenant(tenant, plan="prepaid")
            self.assertGreaterEqual(self.client.query(f"spend/{tenant}").available, 900_000)

    def test_a_tenant_that_turns_prepaid_has_what_its_invoices_leave(self) -> None:
        self.spend("globex", "12")
        self.restart_at("2025-07-03 00:00:00")
        self.ask("invoice", "close", "globex", "2025-06")
        self.spend("globex", "2")
        self.admin.set_tenant("globex", plan="prepaid")
        self.assertEqual(self.admin.add_credit("globex", "10", key="a")["credit"], "8.00")
        self.assertEqual(self.client.query("spend/globex").available, 8_000_000)

    def test_a_hold_over_a_turn_of_the_window_is_counted_once(self) -> None:
        self.admin.add_credit("acme", "10", key="a")
        self.restart_at("2025-06-30 23:59:58")
        self.spend("acme", "4")
        hold = self.client.reserve("spend/acme", {"out": 600}, dimensions=LARGE)
        while self.client.query("spend/acme").committed != 0:
            self.assertRaises((allot.Exhausted, allot.Busy), self.spend, "acme", "0.01")
        hold.commit({"out": 500})
        self.assert_credit("1.00")

    def test_an_overrun_shows_as_overdrawn_and_the_next_top_up_pays_it(self) -> None:
        self.admin.add_credit("acme", "1", key="a")
        self.client.reserve("spend/acme", {"out": 10}, dimensions=LARGE).commit({"out": 300})
        self.assertIn("overdrawn by 2.00 USD", self.output_of("allot", "tenant", "show", "acme"))
        self.assertEqual(self.admin.add_credit("acme", "7", key="b")["credit"], "5.00")
        self.assertIn("has 3.50 left", self.output_of("allot", "consume", "spend/acme", "1.50"))

    def test_one_call_cannot_pass_the_credit_through_a_dearer_tier(self) -> None:
        self.reload(BUSINESS + price("out", "tiered", 'unit_price = "0.01"\nfree_units = 100'))
        self.admin.add_credit("acme", "1", key="a")
        tiered = {"model": "tiered"}
        self.assertRaises(allot.Exhausted, self.client.consume, "spend/acme", {"out": 201}, dimensions=tiered)
        self.client.consume("spend/acme", {"out": 100}, dimensions=tiered)
        eventually(lambda: self.client.query("spend/acme").available == 1_000_000)
        self.client.consume("spend/acme", {"out": 60}, dimensions=tiered)
        self.assert_credit("0.40")

    def test_later_commits_do_not_hide_usage_of_an_earlier_period(self) -> None:
        self.admin.add_credit("acme", "30", key="a")
        self.ingest("acme", "old", "2025-05-09T00:00:00Z", "out", 1000, model="large")
        self.assert_credit("20.00")
        self.spend("acme", "19")
        self.ingest("acme", "new", "2025-06-10T11:00:00Z", "out", 1, model="large")
        for _ in range(20):
            self.assertEqual(self.client.query("spend/acme").available, 990_000)
            time.sleep(0.02)

    def test_a_top_up_that_expires_does_not_pay_for_what_an_older_one_has_paid(self) -> None:
        self.admin.add_credit("acme", "10", key="lasting")
        self.spend("acme", "9")
        self.restart_at("2025-06-20 00:00:00")
        self.admin.add_credit("acme", "8", key="trial", expires="2025-06-21")
        self.spend("acme", "2")
        self.restart_at("2025-07-20 00:00:00")
        self.admin.add_credit("acme", "4", key="second trial", expires="2025-07-21")
        self.restart_at("2025-09-20 00:00:00")
        self.assert_credit("1.00")
        self.ask("invoice", "close", "acme", "2025-06")
        self.assert_credit("1.00")

    def test_each_of_many_top_ups_pays_until_it_expires(self) -> None:
        for hour in range(300):
            expires = datetime(2025, 6, 10, 13, tzinfo=timezone.utc) + timedelta(hours=hour)
            self.admin.add_credit("acme", "0.10", key=str(hour), expires=expires.isoformat())
        self.spend("acme", "1.05")
        self.restart_at("2025-06-14 16:30:00")  # 100 have expired
        self.assert_credit("20.00")
        self.spend("acme", "15")
        self.restart_at("2025-06-21 22:30:00")  # and now 274
        self.assert_credit("2.60")
        credits = self.admin.tenant("acme")["credits"]
        self.assertEqual(sum(Decimal(each["expired"]) for each in credits), Decimal("11.35"))
        self.assertEqual(self.admin.invoice("acme", "2025-06")["total"], "0.00")

    def test_a_top_up_expires_on_the_hour(self) -> None:
        shown = self.admin.add_credit("acme", "4", key="a", expires="2025-06-10T12:00:02Z")
        self.assertEqual(self.admin.tenant("acme")["history"][-1]["expires_at"][:19], "2025-06-10T13:00:00")
        self.assertEqual(shown["credit"], "4.00")

    def test_credit_that_a_fee_has_taken_is_not_granted_meanwhile(self) -> None:
        self.reload(BUSINESS.replace("prepaid = true", 'prepaid = true\nfee = "30"'))
        self.admin.set_tenant("globex", plan="pro", start="2025-04-01")
        self.admin.add_credit("globex", "98", key="a")
        self.admin.set_tenants([{"tenant": "globex", "plan": "prepaid"}])
        self.assertRaises(allot.Exhausted, self.spend, "globex", "1")
        self.admin.add_credit("acme", "25", key="a")
        self.restart_at("2025-06-30 23:59:59")
        self.spend("acme", "1")
        while self.client.query("spend/acme").committed != 0:
            pass
        self.assertRaises((allot.Exhausted, allot.Busy), self.spend, "acme", "4")
        self.assert_credit("3.00")

    def test_a_free_does_not_give_back_credit_that_the_invoice_has_taken(self) -> None:
        self.admin.add_credit("acme", "10", key="a")
        self.spend("acme", "10")
        self.ask("free", "spend/acme", "10.00")
        self.assertRaises(allot.Exhausted, self.spend, "acme", "0.01")

    def test_a_hold_that_outlasts_its_price_pays_it(self) -> None:
        self.reload(BUSINESS + price("out", "old", 'unit_price = "0.01"\nuntil = 2025-06-10T12:05:00Z'))
        self.admin.add_credit("acme", "10", key="a")
        hold = self.client.reserve("spend/acme", {"out": 1000}, dimensions={"model": "old"}, ttl=3600)
        self.client.sync()
        self.restart_at("2025-06-10 12:10:00")
        hold.commit({"out": 700})
        self.assert_credit("3.00")

    def sign_up_last_of_many(self) -> None:
        """A review of all tenants comes to zeta last. It has spent half of its credit."""
        self.admin.set_tenants([{"tenant": f"t{each}", "plan": "prepaid"} for each in range(10_000)])
        self.admin.set_tenant("zeta", plan="prepaid")
        self.admin.add_credit("zeta", "10", key="a")
        self.spend("zeta", "5")

    def test_credit_that_a_dearer_price_has_taken_is_not_granted_meanwhile(self) -> None:
        self.sign_up_last_of_many()
        self.reload(BUSINESS.replace('unit_price = "0.01"', 'unit_price = "0.016"'))
        self.assertRaises(allot.Exhausted, self.client.consume, "spend/zeta", 2_000_001)
        self.config = BUSINESS.replace('unit_price = "0.01"', 'unit_price = "0.018"')
        self.write_config()
        self.restart_at("2025-06-10 12:00:00")
        self.assertRaises(allot.Exhausted, self.client.consume, "spend/zeta", 1_000_001)
        self.client.consume("spend/zeta", 1_000_000)

    def test_a_tenant_with_no_balance_waits_for_one_though_the_clock_has_stepped_back(self) -> None:
        later = '[[plan]]\nname = "later"\n'
        self.reload(BUSINESS + later)
        self.restart_at("2025-06-10 14:00:00")
        self.admin.set_tenants([{"tenant": f"t{each}", "plan": "later"} for each in range(10_000)])
        self.admin.set_tenant("zeta", plan="later")
        self.admin.add_credit("zeta", "10", key="a")
        self.spend("zeta", "5")
        self.config = BUSINESS.replace('price = "0.01"', 'price = "0.018"') + later + "prepaid = true\n"
        self.write_config()
        self.restart_at("2025-06-10 13:00:00")
        self.assertRaises(allot.Exhausted, self.client.consume, "spend/zeta", 1_000_001)
        self.client.consume("spend/zeta", 1_000_000)

    def assert_balance_follows(self, credit: str) -> None:
        """Showing a tenant reviews it."""
        self.assertEqual(self.admin.tenant("zeta")["credit"], credit)

    def test_a_first_price_for_usage_that_had_none_takes_its_credit_at_once(self) -> None:
        self.sign_up_last_of_many()
        self.ingest("zeta", "1", "2025-06-10T00:00:00Z", "out", 400, dimensions={"model": "new"})
        self.assert_balance_follows("5.00")
        self.reload(BUSINESS + price("out", "new", 'unit_price = "0.01"'))
        self.assertRaises(allot.Exhausted, self.client.consume, "spend/zeta", 1_000_001)
        self.client.consume("spend/zeta", 1_000_000)

    def test_a_first_price_for_late_usage_takes_its_credit_at_once(self) -> None:
        self.sign_up_last_of_many()
        self.restart_at("2025-08-10 12:00:00")
        self.ask("invoice", "close", "zeta", "2025-06")
        self.ingest("zeta", "1", "2025-06-11T00:00:00Z", "out", 400, dimensions={"model": "new"})
        self.assert_balance_follows("5.00")
        self.reload(BUSINESS + price("out", "new", 'unit_price = "0.01"'))
        self.assertRaises(allot.Exhausted, self.client.consume, "spend/zeta", 1_000_001)
        self.client.consume("spend/zeta", 1_000_000)

    def test_calls_to_a_model_during_the_reload_that_adds_it_are_paid_for(self) -> None:
        self.admin.add_credit("acme", "10", key="a")
        reloaded = threading.Event()

        def call_until_reloaded() -> int:
            granted = 0
            while not (reloaded.is_set() and granted):
                with contextlib.suppress(allot.Unpriced, allot.Exhausted):
                    self.client.consume("spend/acme", {"out": 900}, dimensions={"model": model})
                    granted += 1
            return granted

        for number, terms in enumerate(('unit_price = "0.01"', 'unit_price = "0.01"\nfree_units = 1')):
            model = f"new{number}"
            with ThreadPoolExecutor(1) as pool:
                calls = pool.submit(call_until_reloaded)
                self.reload(self.config + price("out", model, terms))
                reloaded.set()
                self.assertEqual(calls.result(), 1)
            reloaded.clear()
            self.admin.add_credit("acme", "9", key=model)

    def test_a_price_that_comes_back_dearer_takes_its_credit_at_once(self) -> None:
        self.sign_up_last_of_many()
        without = BUSINESS.replace(price("out", "large", 'unit_price = "0.01"'), "")
        self.reload(without)
        self.assert_balance_follows("5.00")
        self.reload(without + price("out", "large", 'unit_price = "0.018"', version="b"))
        self.assertRaises(allot.Exhausted, self.client.consume, "spend/zeta", 1_000_001)

    def test_a_fee_of_a_plan_that_the_tenant_has_moved_to_takes_its_credit_at_once(self) -> None:
        other = '[[plan]]\nname = "other"\nprepaid = true\nfee = "{}"\n'
        self.reload(BUSINESS + other.format(0))
        self.admin.set_tenants([{"tenant": f"t{each}", "plan": "prepaid"} for each in range(10_000)])
        self.ask("tenant", "set", "zeta", "--plan", "prepaid", "--from", "2025-04-01")
        self.admin.add_credit("zeta", "10", key="a")
        self.assert_balance_follows("10.00")
        self.ask("tenant", "set", "zeta", "--plan", "other", "--from", "2025-05-01")
        self.assert_balance_follows("10.00")
        self.reload(BUSINESS + other.format(9))
        self.assertRaises(allot.Exhausted, self.client.consume, "spend/zeta", 1_000_001)

    def test_a_harmless_change_keeps_no_call_waiting(self) -> None:
        self.sign_up_last_of_many()
        hasty = self.enterContext(allot.connect(self.socket, patience=0))

        def has_a_journal() -> bool:
            with contextlib.suppress(allot.Busy):
                return bool(hasty.consume("spend/zeta", 1).available)
            return False

        eventually(has_a_journal)
        self.reload(BUSINESS + price("out", "new", 'unit_price = "1"') + '[[plan]]\nname = "more"\n'
                    + price("out", "large", 'unit_price = "1"\nfrom = 2025-06-20', version="b"))
        hasty.consume("spend/zeta", 1)

    def exact_usage(self) -> tuple[Decimal, int]:
        """The storm's worth and calls. The budget shows more, since it rounds each commit up."""
        lines = self.admin.invoice("acme", "2025-06")["lines"]
        return (sum(Decimal(step["amount"]) for line in lines for step in line.get("steps", [])),
                sum(int(line["quantity"]) for line in lines if line.get("meter") == "in") // 30)

    def test_a_storm_of_kills_never_grants_more_than_the_credit(self) -> None:
        self.reload(BUSINESS.replace('"50.00", window', '"5000.00", overrun = "refuse", window')
                    .replace('lateness', 'roll_up_every = "300ms"\nlateness')
                    + '[ledger]\nfile_size = "256KiB"\n')
        draw = random.Random(5)
        workers = []
        paid = 0
        for step in range(1, 41):
            if step % 2:
                paid += 20
                self.admin.add_credit("acme", 20, key=str(step))
            workers.append(self.start_python(WORKER))
            print(step, file=workers[-1].stdin, flush=True)
            self.assertEqual(workers[-1].stdout.readline(), "connected\n")
            time.sleep(draw.uniform(0.02, 0.1))
            if len(workers) > 3:
                workers.pop(draw.randrange(3)).kill()
            if step % 8 == 0:
                self.daemon.kill()
                self.restart_at(f"2025-06-{10 + step // 8} 12:00:00")
            self.assertLessEqual(self.exact_usage()[0], paid)
        eventually(lambda: self.client.query("spend/acme").committed > (paid - 1) * 10**6)
        for worker in workers:
            worker.kill()
            self.assertEqual(worker.communicate()[0], "")
        eventually(lambda: self.client.query("spend/acme").reserved == 0)
        used, calls = self.exact_usage()
        self.assertLessEqual(used, paid)
        self.assertTrue(0 <= self.client.query("spend/acme").committed - used * 10**6 < calls)
        self.assertAlmostEqual(Decimal(self.admin.tenant("acme")["credit"]), paid - used, places=5)
        self.stop_daemon()
        self.ask("ledger", "verify", "--data-dir", self.folder / "data")
