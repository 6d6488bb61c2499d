"""Prepaid credit against packages, flat fees and volume tiers that get dearer."""

import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import allot
from business import BUSINESS, WithBusiness, price
from rig import eventually

PACKAGE = 'model = "package"\npackage_size = 100\npackage_price = "6"'
FEE = ('model = "graduated"\n'
       'tiers = [{up_to = 100, unit_price = "0.01"}, {unit_price = "0.01", flat_fee = "5"}]')
FIRST_FEE = 'model = "graduated"\ntiers = [{unit_price = "0.01", flat_fee = "5"}]'
DEARER = 'model = "volume"\ntiers = [{up_to = 100, unit_price = "0.01"}, {unit_price = "0.05"}]'
STAIRS = ('model = "graduated"\n'
          'tiers = [{up_to = 100, unit_price = "0"}, {unit_price = "0", flat_fee = "5"}]')
MODEL = {"model": "lumpy"}
UNPRICED = BUSINESS[:BUSINESS.index("[[price]]")]


class LumpSums(WithBusiness):
    def sell(self, terms: str, credit: str, others: str = BUSINESS) -> None:
        self.reload(others + price("out", "lumpy", terms))
        self.admin.set_tenant("acme", plan="prepaid")
        self.admin.add_credit("acme", credit, key="first")

    def gets(self, quantity: int) -> bool:
        try:
            return bool(self.client.consume("spend/acme", {"out": quantity}, dimensions=MODEL))
        except (allot.Exhausted, allot.Busy):
            return False

    def take_all(self, step: int) -> int:
        """Until even a true-up leaves no room."""
        taken = 0
        while True:
            self.admin.tenant("acme")
            if not self.gets(step):
                return taken
            taken += step

    def assert_standing(self, credit: str) -> None:
        self.assertEqual(self.admin.tenant("acme")["credit"], credit)
        self.assertEqual(self.admin.invoice("acme", "2025-06")["total"], "0.00")

    def test_a_package_needs_its_whole_price(self) -> None:
        self.sell(PACKAGE, "5.99")
        self.assertFalse(self.gets(1))
        self.assertEqual(self.client.query("spend/acme").available, 5_990_000)
        self.admin.add_credit("acme", "6", key="second")
        self.assertFalse(self.gets(101))
        self.assertEqual(self.take_all(10), 100)
        self.assert_standing("5.99")

    def test_the_rest_of_a_package_is_had_with_no_credit_where_only_packages_are_sold(self) -> None:
        self.sell(PACKAGE, "12", UNPRICED)
        self.assertTrue(self.gets(101))
        self.assert_standing("0.00")
        self.daemon.kill()
        self.restart_at("2025-06-11 00:00:00")
        self.assertFalse(self.gets(100))
        self.assertTrue(self.gets(99))
        self.assertEqual(self.take_all(1), 0)
        self.assert_standing("0.00")

    def test_so_it_is_beside_a_price_of_nothing(self) -> None:
        self.sell(PACKAGE, "6", UNPRICED + price("in", None, 'unit_price = "0"'))
        self.assertEqual(self.take_all(10), 100)
        self.assert_standing("0.00")

    def test_a_volume_tier_of_a_version_that_has_ended_must_be_paid_for(self) -> None:
        later = price("out", "lumpy", 'unit_price = "0.01"\nfrom = 2025-06-11T00:00:00Z', "b")
        self.sell(DEARER, "3.60", BUSINESS + later)
        self.assertTrue(self.gets(70))
        self.restart_at("2025-06-11 01:00:00")
        self.assertEqual(self.take_all(5), 30)
        self.assert_standing("2.60")

    def test_so_it_must_once_the_version_has_left_the_config(self) -> None:
        later = price("out", "lumpy", 'unit_price = "0.01"\nfrom = 2025-06-11T00:00:00Z', "b")
        self.sell(DEARER, "3.60", BUSINESS + later)
        self.assertTrue(self.gets(70))
        self.restart_at("2025-06-11 01:00:00")
        self.reload(BUSINESS + later)
        self.assert_standing("2.90")
        self.assertFalse(self.gets(31))
        self.daemon.kill()
        self.restart_at("2025-06-11 02:00:00")
        self.assertEqual(self.take_all(5), 30)
        self.admin.add_credit("acme", "0.20", key="too little")
        self.assertFalse(self.gets(1))
        self.admin.add_credit("acme", "0.10", key="enough")
        self.assertEqual(self.take_all(1), 10)
        self.assert_standing("0.00")

    def test_so_it_must_by_units_that_have_become_free(self) -> None:
        free = BUSINESS.replace('{name = "out",', '{name = "out", free = true,')
        self.reload(free + price("out", None, DEARER + "\nuntil = 2025-06-11T00:00:00Z"))
        self.admin.set_tenant("acme", plan="prepaid")
        self.admin.add_credit("acme", "3.60", key="first")
        self.assertTrue(self.gets(50))
        self.restart_at("2025-06-11 01:00:00")
        self.assert_standing("3.10")
        self.assertEqual(self.client.query("spend/acme").available, 1_100_000)
        self.assertRaises(allot.Exhausted, self.spend, "acme", "1.11")
        self.spend("acme", "1.10")
        self.assertTrue(self.gets(51))
        self.assert_standing("0.00")

    def test_units_that_cost_nothing_bring_no_fee_that_the_credit_cannot_pay(self) -> None:
        self.sell(STAIRS, "4")
        self.assertFalse(self.gets(101))
        self.assertEqual(self.take_all(20), 100)
        self.assertFalse(self.gets(1))
        self.assert_standing("4.00")
        self.admin.add_credit("acme", "1", key="second")
        self.assertTrue(self.gets(1))
        self.assert_standing("0.00")
        self.assertTrue(self.gets(1_000_000))

    def test_a_new_version_s_volume_fee_must_be_paid_for(self) -> None:
        terms = FIRST_FEE.replace("graduated", "volume") + "\nfrom = 2025-06-11T00:00:00Z"
        self.sell('unit_price = "0.01"', "5.20", BUSINESS + price("out", "lumpy", terms, "b"))
        self.assertTrue(self.gets(10))
        self.restart_at("2025-06-11 01:00:00")
        self.assert_standing("5.10")
        self.assertFalse(self.gets(11))
        self.assertEqual(self.take_all(5), 10)
        self.assert_standing("0.00")

    def test_a_plan_s_fee_and_the_rest_of_a_package_do_not_buy_one_more_at_the_turn(self) -> None:
        plans = UNPRICED.replace("prepaid = true", 'prepaid = true\nfee = "1"')
        self.sell(PACKAGE, "18", plans)
        self.assertTrue(self.gets(1))
        self.restart_at("2025-06-30 23:59:30")
        self.admin.tenant("acme")
        # Less the fee, that is just short of two packages.
        self.assertEqual(self.client.query("spend/acme").available, 12_999_999)

    def test_a_tier_is_entered_only_with_credit_for_its_fee(self) -> None:
        self.sell(FEE, "6")
        self.assertFalse(self.gets(101))
        self.assertEqual(self.take_all(20) + self.take_all(1), 100)
        self.assert_standing("5.00")
        self.admin.add_credit("acme", "0.50", key="second")
        self.assertEqual(self.take_all(10), 50)
        self.assert_standing("0.00")

    def test_a_volume_tier_that_makes_earlier_units_dearer_must_be_paid_for(self) -> None:
        self.sell(DEARER, "5")
        self.assertEqual(self.take_all(10) + self.take_all(1), 100)
        self.assert_standing("4.00")

    def test_the_first_fee_is_held_by_each_call_and_paid_once(self) -> None:
        self.sell(FIRST_FEE, "12")
        holds = [self.client.reserve("spend/acme", {"out": 50}, dimensions=MODEL) for _ in range(2)]
        self.assert_usage("spend/acme", 0, 11_000_000)
        self.assertFalse(self.gets(1))
        for hold in holds:
            hold.commit({"out": 10})
        eventually(lambda: self.client.query("spend/acme").committed == 5_200_000)
        self.assertTrue(self.gets(680))
        self.assert_standing("0.00")

    def test_holds_that_stand_over_a_true_up_do_not_share_the_rest_of_a_package(self) -> None:
        self.sell(PACKAGE, "11")
        self.assertTrue(self.gets(10))
        self.assert_standing("5.00")
        hold = self.client.reserve("spend/acme", {"out": 60}, dimensions=MODEL)
        self.assertEqual(self.take_all(5), 30)
        hold.commit()
        self.assert_standing("5.00")

    def test_a_fee_is_withheld_again_from_the_first_moment_of_the_next_period(self) -> None:
        self.sell(FEE, "10")
        self.assertTrue(self.gets(200))
        self.restart_at("2025-06-30 23:59:58")
        self.assert_standing("3.00")
        while self.client.query("spend/acme").committed != 0:
            pass
        self.assertFalse(self.gets(200))
        self.assertEqual(self.client.query("spend/acme").available, 1_009_999)

    def test_so_it_is_after_a_stop_over_the_turn(self) -> None:
        self.sell(FEE, "10")
        self.assertTrue(self.gets(200))
        self.assert_standing("3.00")
        self.restart_at("2025-07-02 00:00:00")
        self.assertFalse(self.gets(200))
        eventually(lambda: self.gets(100))

    def test_credit_that_has_expired_buys_no_package(self) -> None:
        self.sell(PACKAGE, "11", UNPRICED)
        self.assertTrue(self.gets(10))
        self.restart_at("2025-06-10 14:00:00")
        self.admin.add_credit("acme", "1", key="trial", expires="2025-06-11")
        self.restart_at("2025-06-11 00:00:00")
        self.assertFalse(self.gets(91))
        self.assertEqual(self.take_all(10), 90)

    def test_many_calls_at_once_and_top_ups_among_them_never_pass_the_credit(self) -> None:
        self.sell(PACKAGE, "7", BUSINESS + price("in", "lumpy", FEE))
        end = time.monotonic() + 2

        def work(step: int) -> None:
            while time.monotonic() < end:
                try:
                    hold = self.client.reserve("spend/acme", {"in": step, "out": step}, dimensions=MODEL)
                    time.sleep(0.002 * step)
                    hold.commit()
                except (allot.Exhausted, allot.Busy):
                    time.sleep(0.001)
        with ThreadPoolExecutor(6) as pool:
            workers = pool.map(work, range(1, 7))
            for key in range(10):
                time.sleep(0.15)
                self.assertEqual(self.admin.invoice("acme", "2025-06")["total"], "0.00")
                self.admin.add_credit("acme", "2", key=str(key))
            list(workers)
        self.assertEqual(self.admin.invoice("acme", "2025-06")["total"], "0.00")
        self.assertLess(Decimal(self.admin.tenant("acme")["credit"]), 20)
