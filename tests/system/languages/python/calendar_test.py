"""A tenant's anchor day and time zone, and what a change of them does to its periods and its budget."""

import random
from datetime import UTC, datetime
from decimal import Decimal

import allot
from business import BUSINESS, WithBusiness, price
from rig import eventually

TIERED = BUSINESS + price("out", "bulk", 'model = "graduated"\n'
                          'tiers = [{up_to = 10, unit_price = "1"}, {unit_price = "0.5"}]')
TIERED += price("out", "rising", 'model = "graduated"\n'
                'tiers = [{up_to = 10, unit_price = "0.1"}, {unit_price = "1"}]')
BULK = {"model": "bulk"}


class Calendars(WithBusiness):
    def assert_spent(self, tenant: str, dollars: int | Decimal) -> None:
        eventually(lambda: self.client.query(f"spend/{tenant}").committed == dollars * 10**6)

    def test_periods_and_quotas_turn_on_the_anchor_day(self) -> None:
        self.spend("acme", "1")
        self.admin.set_tenant("acme", plan="pro", start="2025-05-31", anchor_day=31, time_zone="Asia/Tokyo")
        self.assertEqual(self.client.query("spend/acme").resets_at,
                         datetime(2025, 6, 29, 15, tzinfo=UTC).timestamp())
        self.assert_usage("spend/acme", 1_000_000, 0)
        self.restart_at("2025-06-29 15:00:00")
        self.spend("acme", "30")
        self.assert_usage("spend/acme", 30_000_000, 0)
        self.ingest("acme", "a", "2025-06-29T14:59:59Z", "out", 200, model="large")
        may, june = (self.admin.invoice("acme", period) for period in ("2025-05", "2025-06"))
        self.assertEqual([may["first_day"], may["last_day"], may["total"]],
                         ["2025-05-31", "2025-06-29", "49.00"])
        self.assertEqual([may["lines"][0]["amount"], june["lines"][0]["amount"]], ["3.00", "30.00"])

    def test_a_new_anchor_day_sorts_earlier_usage_into_the_new_periods(self) -> None:
        self.admin.set_tenant("acme", plan="prepaid", start="2025-04-01")
        self.admin.add_credit("acme", "100", key="a")
        for day, cents in (("05-10", 100), ("05-20", 200), ("06-01", 400)):
            self.ingest("acme", day, f"2025-{day}T00:00:00Z", "out", cents, model="large")
        self.spend("acme", "8")
        self.restart_at("2025-06-10 13:00:00")
        self.admin.set_tenant("acme", anchor_day=17)

        def usage() -> list[list[str]]:
            return [[amount for title, amount in self.lines("acme", period) if title.startswith("out")]
                    for period in ("2025-04", "2025-05", "2025-06")]

        self.assertEqual(usage(), [["1.00"], ["14.00"], []])
        self.assertEqual(self.admin.tenant("acme")["credit"], "85.00")
        self.assert_usage("spend/acme", 14_000_000, 0)
        self.ask("invoice", "close", "acme", "2025-04")
        self.ask("billing", "rebuild")
        self.assertEqual(usage(), [["1.00"], ["14.00"], []])
        self.stop_daemon()
        self.ask("ledger", "verify", "--data-dir", self.folder / "data")

    def test_a_new_anchor_day_does_not_take_the_tiers_off_the_budget_again(self) -> None:
        self.reload(TIERED)
        self.client.consume("spend/acme", {"out": 20}, dimensions=BULK)
        self.assert_spent("acme", 15)
        for day in (17, 20, 5, 1):
            shown = self.admin.set_tenant("acme", plan="prepaid", anchor_day=day)
            self.assertEqual(shown["overdrawn"], "15.00")
            self.assert_usage("spend/acme", 15_000_000, 0)
        self.restart_at("2025-06-20 00:00:00")
        self.admin.set_tenant("acme", anchor_day=17)
        self.admin.add_credit("acme", "100", key="a")
        self.spend("acme", "20")
        self.admin.set_tenant("acme", anchor_day=1)
        self.assert_usage("spend/acme", 35_000_000, 0)
        self.assertEqual(self.admin.tenant("acme")["credit"], "65.00")

    def test_a_zone_where_it_is_still_yesterday_takes_back_no_plan_and_no_end(self) -> None:
        self.restart_at("2025-06-10 03:00:00")
        west = "America/Los_Angeles"
        for tenant in ("acme", "globex", "initech"):
            self.admin.set_tenant(tenant, plan="pro")
        self.admin.end("globex")
        self.admin.set_tenant("initech", time_zone=west)
        moved = [self.admin.set_tenant("acme", plan="basic", start="2025-06-11", time_zone=west),
                 self.admin.set_tenant("globex", time_zone=west),
                 self.ask("tenant", "end", "initech", "--from", "2025-06-10")]
        self.assertEqual([(each["plan"], each["state"]) for each in moved],
                         [("pro", "active"), (None, "ended"), ("pro", "active")])
        self.assertEqual(self.client.query("spend/acme").limit, 500_000_000)
        self.restart_at("2025-06-11 07:00:00")
        self.assertEqual(self.admin.tenant("acme")["plan"], "basic")

    def test_a_period_that_reaches_further_back_does_not_give_the_limit_again(self) -> None:
        pool = '{name = "spend", kind = "budget", limit = "900.00"}'
        self.reload(BUSINESS.replace("quota = [", f"quota = [{pool}, "))
        self.admin.set_tenant("acme", anchor_day=15)
        self.spend("acme", "35")
        self.restart_at("2025-06-20 12:00:00")
        self.spend("acme", "10")
        self.client.consume("spend/acme", 2_000_000)
        self.admin.set_tenant("acme", anchor_day=1)
        self.assert_spent("acme", 47)
        self.assertRaises(allot.Exhausted, self.spend, "acme", "4")
        self.daemon.kill()
        self.restart_at("2025-06-21 12:00:00")
        self.ask("billing", "rebuild")
        self.admin.set_tenant("acme", time_zone="Europe/London", plan="prepaid")
        self.assert_usage("spend/acme", 47_000_000, 0)
        self.assert_usage("spend", 47_000_000, 0)
        self.restart_at("2025-07-01 00:00:00")
        self.assert_spent("acme", 0)

    def test_a_later_start_does_not_keep_a_refund_without_the_charge_before_it(self) -> None:
        self.reload(TIERED)
        self.client.consume("spend/acme", {"out": 30}, dimensions={"model": "rising"})
        self.assert_spent("acme", 21)
        self.restart_at("2025-06-20 12:00:00")
        self.client.consume("spend/acme", {"out": 20}, dimensions=BULK)
        self.assert_spent("acme", 36)
        self.admin.set_tenant("acme", anchor_day=17, plan="prepaid")
        self.assert_usage("spend/acme", 15_000_000, 0)

    def test_events_that_leave_the_period_leave_its_budget(self) -> None:
        self.ingest("acme", "a", "2025-06-02T00:00:00Z", "out", 3000, model="large")
        self.spend("acme", "5")
        self.admin.set_tenant("acme", anchor_day=8)
        self.assert_spent("acme", 5)

    def test_usage_that_another_zone_has_put_in_the_next_period_counts_there(self) -> None:
        self.admin.set_tenant("acme", time_zone="Pacific/Auckland")
        self.spend("acme", "40")
        self.restart_at("2025-06-30 18:00:00")
        self.spend("acme", "10")
        self.restart_at("2025-06-30 19:00:00")
        self.admin.set_tenant("acme", time_zone="UTC")
        self.assert_spent("acme", 40)
        self.restart_at("2025-07-01 00:00:00")
        self.assert_spent("acme", 10)

    def test_a_call_keeps_the_period_that_it_had_before_a_new_zone(self) -> None:
        self.restart_at("2025-06-30 14:00:00")
        self.spend("acme", "11")
        self.admin.set_tenant("acme", time_zone="Pacific/Auckland")
        self.spend("acme", "2")
        totals = [self.admin.invoice("acme", period)["total"] for period in ("2025-06", "2025-07")]
        self.assertEqual(totals, ["11.00", "2.00"])
        self.assert_spent("acme", 2)

    def test_a_yearly_budget_follows_late_events_and_new_periods_within_its_year(self) -> None:
        self.reload(TIERED.replace('"50.00", window = "month"', '"500.00", window = "year"'))
        for day in ("2024-12-20", "2025-04-26"):
            self.ingest("acme", day, f"{day}T00:00:00Z", "out", 20, model="bulk")
        self.assert_spent("acme", 15)
        self.client.consume("spend/acme", {"out": 20}, dimensions=BULK)
        self.assert_spent("acme", 30)
        self.ingest("acme", "may", "2025-05-20T00:00:00Z", "out", 10, model="bulk")
        self.assert_spent("acme", 40)
        self.admin.set_tenant("acme", anchor_day=15)
        self.assert_spent("acme", 35)
        self.restart_at("2025-07-20 12:00:00")
        self.ingest("acme", "late", "2025-06-01T00:00:00Z", "out", 2, model="bulk")
        self.assert_spent("acme", 36)

    def test_a_new_anchor_day_leaves_a_daily_budget_as_it_is(self) -> None:
        self.reload(TIERED.replace('"50.00", window = "month"', '"50.00", window = "day"'))
        self.client.consume("spend/acme", {"out": 30}, dimensions={"model": "rising"})
        self.assert_spent("acme", 21)
        self.restart_at("2025-06-12 12:00:00")
        self.client.consume("spend/acme", {"out": 20}, dimensions=BULK)
        self.assert_spent("acme", 15)
        for day in (12, 20, 3):
            self.admin.set_tenant("acme", anchor_day=day, plan="prepaid")
            self.assert_usage("spend/acme", 15_000_000, 0)

    def test_a_budget_with_no_window_loses_the_discount_that_a_new_anchor_day_splits(self) -> None:
        self.reload(TIERED.replace('"50.00", window = "month"', '"50.00"'))
        self.admin.set_tenant("acme", anchor_day=15)
        for day in ("05-20", "06-08"):
            self.ingest("acme", day, f"2025-{day}T00:00:00Z", "out", 10, model="bulk")
        self.assert_spent("acme", 15)
        self.admin.set_tenant("acme", anchor_day=5)
        self.assert_spent("acme", 20)

    def test_a_first_true_up_may_be_a_refund_for_an_earlier_period(self) -> None:
        volume = 'model = "volume"\ntiers = [{up_to = 35, unit_price = "1"}, {unit_price = "0.1"}]'
        self.reload(BUSINESS.replace('"50.00", window = "month"', '"50.00"') + price("out", "bulk", volume))
        self.client.consume("spend/acme", {"out": 35}, dimensions=BULK)
        self.restart_at("2025-07-02 12:00:00")
        self.ingest("acme", "late", "2025-06-20T00:00:00Z", "out", 5, model="bulk")
        self.assert_spent("acme", 4)

    def test_a_budget_comes_to_its_periods_usage_after_any_changes(self) -> None:
        self.reload(TIERED.replace('"50.00"', '"5000.00"'))
        chance = random.Random(1)
        tenants = [f"t{number}" for number in range(12)]
        for month, day in ((6, 10), (6, 14), (6, 22), (6, 30), (7, 3), (7, 16)):
            self.restart_at(f"2025-{month:02}-{day:02} 18:00:00")
            for step in range(60):
                tenant, units = chance.choice(tenants), chance.randint(1, 15)
                match chance.randrange(6):
                    case 0:
                        self.admin.set_tenant(tenant, anchor_day=chance.choice([1, 8, 13, 21, 30]))
                    case 1:
                        self.admin.set_tenant(tenant, time_zone=chance.choice(["UTC", "Pacific/Auckland"]))
                    case 2:
                        self.spend(tenant, str(units))
                    case 3:
                        model = {"model": chance.choice(["bulk", "rising"])}
                        self.client.consume(f"spend/{tenant}", {"out": units}, dimensions=model)
                    case _:
                        time = f"2025-06-{chance.randint(1, 9):02}T00:00:00Z"
                        self.ingest(tenant, f"{month}-{day}-{step}", time, "out", units,
                                    model=chance.choice(["bulk", "large"]))
            for tenant in tenants:
                self.spend(tenant, "1")
                usage = self.admin.tenant(tenant)["spending"]
                with self.subTest(tenant=tenant, day=(month, day)):
                    self.assert_spent(tenant, sum(Decimal(line["amount"]) for line in usage))
