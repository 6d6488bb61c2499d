"""Usage whose price an edit has taken away stays charged, though no invoice has it yet."""

import allot
from business import BUSINESS, WithPrepaid, price
from rig import eventually

CENT = 'unit_price = "0.01"'
LATER = CENT + "\nfrom = 2025-08-01"


class LostPrices(WithPrepaid):
    def test_calls_whose_price_has_gone_stay_paid_after_their_period(self) -> None:
        self.reload(BUSINESS + price("out", "old", CENT))
        self.admin.add_credit("acme", "10", key="a")
        self.client.consume("spend/acme", {"out": 400}, dimensions={"model": "old"})
        self.spend("acme", "1")
        self.reload(BUSINESS + price("out", "old", LATER))
        self.assertIn(("out", "0.00"), self.lines("acme"))
        for clock in ("2025-06-20 00:00:00", "2025-07-02 00:00:00"):
            with self.subTest(clock):
                self.restart_at(clock)
                credit = self.admin.tenant("acme")["credit"]
                self.assertEqual((credit, self.client.query("spend/acme").available), ("5.00", 5_000_000))
        self.reload(BUSINESS + price("out", "old", 'unit_price = "0.005"'))
        self.assert_credit("7.00")

    def test_usage_that_was_never_charged_does_not_hide_calls_whose_price_has_gone(self) -> None:
        self.reload(BUSINESS + price("out", "old", CENT))
        self.admin.add_credit("acme", "10", key="a")
        self.client.consume("spend/acme", {"out": 400}, dimensions={"model": "old"})
        self.spend("acme", "1")
        self.restart_at("2025-07-02 00:00:00")
        self.reload(BUSINESS + price("out", "old", LATER))
        self.ingest("acme", "late", "2025-06-20T00:00:00Z", "out", 300, model="large")
        self.assert_credit("2.00")
        self.assertRaises(allot.Exhausted, self.client.consume, "spend/acme", 2_000_001)

    def test_a_dearer_price_does_not_hide_calls_whose_price_has_gone(self) -> None:
        self.reload(BUSINESS + price("out", "old", CENT))
        self.admin.add_credit("acme", "10", key="a")
        self.client.consume("spend/acme", {"out": 400}, dimensions={"model": "old"})
        self.spend("acme", "1")
        self.client.sync()
        self.daemon.kill()
        self.config = (BUSINESS.replace('unit_price = "0.01"', 'unit_price = "0.03"')
                       + price("out", "old", LATER))
        self.write_config()
        for clock in ("2025-06-10 12:10:00", "2025-06-11 12:00:00"):
            self.restart_at(clock)
            self.assert_credit("3.00")

    def test_late_usage_does_not_hide_a_call_in_a_gap_between_prices(self) -> None:
        self.reload(BUSINESS + price("out", "old", CENT))
        self.admin.add_credit("acme", "10", key="a")
        for minute in ("05", "15", "25"):
            self.client.sync()
            self.restart_at(f"2025-06-10 12:{minute}:00")
            self.client.consume("spend/acme", {"out": 100}, dimensions={"model": "old"})
        self.client.sync()
        self.restart_at("2025-07-02 00:00:00")
        self.reload(BUSINESS + price("out", "old", 'unit_price = "0.01"\nuntil = 2025-06-10T12:10:00Z')
                    + price("out", "old", 'unit_price = "0.01"\nfrom = 2025-06-10T12:20:00Z', "b"))
        self.ingest("acme", "late", "2025-06-20T00:00:00Z", "out", 300, model="large")
        self.assert_credit("4.00")

    def test_either_meter_of_a_call_may_lose_its_price(self) -> None:
        self.reload(BUSINESS + price("in", "old", CENT) + price("out", "old", CENT))
        self.admin.add_credit("acme", "10", key="a")
        self.client.consume("spend/acme", {"in": 100, "out": 300}, dimensions={"model": "old"})
        self.client.sync()
        for clock in ("2025-06-20 00:00:00", "2025-07-02 00:00:00"):
            self.restart_at(clock)
            for first, second in ((CENT, LATER), (LATER, CENT)):
                with self.subTest(clock=clock, first=first):
                    self.reload(BUSINESS + price("in", "old", first) + price("out", "old", second))
                    self.assert_credit("6.00")

    def test_a_budget_has_such_calls_beside_usage_that_it_was_never_charged(self) -> None:
        self.reload(BUSINESS + price("out", "old", CENT))
        self.client.consume("spend/globex", {"out": 400}, dimensions={"model": "old"})
        self.ingest("globex", "1", "2025-06-09T00:00:00Z", "out", 300, model="new")
        self.reload(BUSINESS + price("out", "old", LATER) + price("out", "new", CENT))
        eventually(lambda: self.client.query("spend/globex").committed == 7_000_000)
        self.assertEqual(self.admin.invoice("globex", "2025-06")["total"], "3.00")

    def test_usage_that_never_had_a_price_keeps_no_cut_from_the_budget(self) -> None:
        self.spend("globex", "4")
        self.ingest("globex", "1", "2025-06-09T00:00:00Z", "out", 300, model="new")
        self.reload(BUSINESS.replace(CENT, 'unit_price = "0.005"'))
        eventually(lambda: self.client.query("spend/globex").committed == 2_000_000)

    def test_the_last_price_is_the_one_that_won_or_nothing_if_the_meter_was_free(self) -> None:
        def prices(terms: str) -> str:
            return (BUSINESS + price("out", "old", f'unit_price = "0.1"\n{terms}')
                    + price("out", "old", f'unit_price = "0.5"\ntenant = "acme"\n{terms}', "own"))

        self.reload(prices(""))
        self.reload(prices("") + price("out", None, CENT))
        self.admin.add_credit("acme", "10", key="a")
        self.client.consume("spend/acme", {"out": 10}, dimensions={"model": "old"})
        lost = prices("from = 2025-08-01") + price("out", None, LATER)
        self.reload(lost)
        self.assert_credit("5.00")
        self.reload(lost.replace('"out", dimensions', '"out", free = true, dimensions'))
        self.assert_credit("10.00")
        self.reload(lost)
        self.assert_credit("10.00")

    def test_a_dearer_price_for_such_calls_takes_its_credit_at_once(self) -> None:
        self.reload(BUSINESS + price("out", "old", CENT))
        self.admin.set_tenants([{"tenant": f"a{each}", "plan": "prepaid"} for each in range(10_000)])
        self.admin.add_credit("acme", "10", key="a")
        self.client.consume("spend/acme", {"out": 400}, dimensions={"model": "old"})
        self.reload(BUSINESS + price("out", "old", LATER))
        self.assert_credit("6.00")
        self.reload(self.config + price("out", "old", 'unit_price = "0.02"\nuntil = 2025-08-01', "b"))
        self.assertRaises(allot.Exhausted, self.client.consume, "spend/acme", 2_000_001)
