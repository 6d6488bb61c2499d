"""A contract's discount on a prepaid plan."""

from decimal import Decimal

import allot
from business import BUSINESS, LARGE, WithPrepaid, price
from rig import eventually


def discounted(percent: int, more: str = "") -> str:
    return BUSINESS + more + f'[[contract]]\ntenant = "acme"\ndiscount_percent = {percent}\n'


class Discount(WithPrepaid):
    config = discounted(20)

    def assert_left(self, credit: str, usage: str) -> None:
        self.assertEqual(self.admin.tenant("acme")["credit"], credit)
        eventually(lambda: self.client.query("spend/acme").available == Decimal(usage) * 10**6)

    def test_credit_buys_usage_at_the_discounted_price(self) -> None:
        self.assertEqual(self.admin.add_credit("acme", "10", key="a")["credit"], "10.00")
        self.spend("acme", "10")
        self.spend("acme", "1.50")
        self.assert_left("0.80", "1")
        self.assertRaises(allot.Exhausted, self.spend, "acme", "1.01")
        self.spend("acme", "1")
        self.assert_left("0.00", "0")
        self.assertEqual([amount for _, amount in self.lines("acme")], ["12.50", "-2.50", "-10.00"])
        self.restart_at("2025-07-01 00:00:01")
        self.assert_left("0.00", "0")

    def test_included_usage_has_no_discount(self) -> None:
        self.reload(discounted(20, '[[plan]]\nname = "trial"\nprepaid = true\nincluded = "5"\n'))
        self.admin.set_tenant("acme", plan="trial", start="2025-06-01")
        self.admin.add_credit("acme", "4", key="a")
        self.assert_left("4.00", "10")
        self.spend("acme", "2")
        self.assertEqual(self.admin.tenant("acme")["included_left"], "3.00")
        self.spend("acme", "8")
        self.assert_left("0.00", "0")
        explanation = self.output_of("allot", "invoice", "explain", "acme", "2025-06", "3")
        self.assertIn("It is 20% of 5.00,", explanation)
        self.assertEqual(self.admin.invoice("acme", "2025-06")["total"], "0.00")

    def test_a_refund_gives_back_what_was_paid(self) -> None:
        self.admin.add_credit("acme", "10", key="a")
        self.ingest("acme", "1", "2025-06-10T11:00:00Z", "out", 1250, model="large")
        self.assert_left("0.00", "0")
        self.ingest("acme", "2", "2025-06-10T11:00:00Z", "out", -500, corrects="1")
        self.assert_left("4.00", "5")

    def test_an_expiry_takes_all_that_the_top_up_would_buy(self) -> None:
        self.admin.add_credit("acme", "8", key="a", expires="2025-06-11")
        self.admin.add_credit("acme", "2", key="b")
        self.assert_left("10.00", "12.50")
        self.restart_at("2025-06-11 00:00:01")
        self.assertRaises(allot.Exhausted, self.spend, "acme", "2.51")
        self.assert_left("2.00", "2.50")

    def test_a_smaller_discount_holds_at_once(self) -> None:
        self.admin.add_credit("acme", "10", key="a")
        self.spend("acme", "5")
        self.reload(discounted(0))
        self.assertRaises(allot.Exhausted, self.spend, "acme", "5.01")
        self.assert_left("5.00", "5")

    def test_a_package_is_discounted_too(self) -> None:
        terms = 'model = "package"\npackage_size = 100\npackage_price = "6"'
        self.reload(discounted(20, price("out", "pack", terms)))
        self.admin.add_credit("acme", "9.60", key="a")
        for units in (100, 1):
            self.client.consume("spend/acme", {"out": units}, dimensions={"model": "pack"})
            self.admin.tenant("acme")
        self.assert_left("0.00", "0")
        self.assertEqual(self.admin.invoice("acme", "2025-06")["total"], "0.00")

    def test_usage_that_costs_nothing_takes_no_credit(self) -> None:
        self.reload(discounted(100))
        self.admin.add_credit("acme", "0.10", key="a")
        for _ in range(3):
            self.client.consume("spend/acme", {"out": 1000}, dimensions=LARGE)
            self.assert_left("0.10", "10")
