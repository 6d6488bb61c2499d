"""Priced calls."""

import json
import random
import re
import time
from decimal import Decimal
from fractions import Fraction
from math import ceil

import allot
from business import BUSINESS, LARGE, SMALL, WithBusiness, price
from rig import eventually

TIERS = ('model = "graduated"\nfree_units = 10\n'
         'tiers = [{up_to = 90, unit_price = "0.02"}, {unit_price = "0.01", flat_fee = "1"}]')


class PricedCalls(WithBusiness):
    def test_one_commit_is_the_budget_the_invoice_and_the_report(self) -> None:
        hold = self.client.reserve({"requests/acme": 1, "spend/acme": {"in": 1200, "out": 4096}},
                                   dimensions=SMALL)
        self.assert_usage("spend/acme", 0, 2638)  # 180 + 2,457.6
        hold.commit({"in": 1201, "out": 1001})
        self.assert_usage("spend/acme", 781, 0)  # 180.15 + 600.6, rounded up once
        self.spend("acme", "1.25")
        self.ingest("acme", "e", "2025-06-09T00:00:00Z", "in", 500, model="large")
        self.assert_usage("spend/acme", 1_750_781, 0)
        self.assertEqual(self.lines("acme"), [("in (model=large)", "0.50"), ("in (model=small)", "0.00"),
                                              ("out (model=large)", "1.25"), ("out (model=small)", "0.00")])
        report = self.ask("usage", "acme", "2025-06", "--group", "model", "--meter", "out")["usage"]
        self.assertEqual([(row["dimensions"], row["quantity"]) for row in report],
                         [(LARGE, "125"), (SMALL, "1001")])
        facts = self.output_of("allot", "--json", "invoice", "explain", "acme", "2025-06", "4").splitlines()
        self.assertEqual([each["quantity"] for each in map(json.loads, facts) if "fact" in each], ["1001"])
        self.assertIn("48.249219", self.output_of("allot", "query", "spend/acme"))

    def test_random_calls_cost_what_exact_arithmetic_says(self) -> None:
        draw = random.Random(16)
        units = 0
        for _ in range(2000):
            used = {"in": draw.randrange(5000), "out": draw.randrange(5000)}
            self.client.reserve("spend/acme", {"in": 2500, "out": 2500}, dimensions=SMALL).commit(used)
            units += ceil(Fraction(15, 100) * used["in"] + Fraction(6, 10) * used["out"])
        self.assert_usage("spend/acme", units, 0)

    def test_usage_with_no_price_is_refused(self) -> None:
        for usage, dimensions in [({"in": 1}, {"model": "new"}), ({"in": 1}, {}), ({"typo": 1}, SMALL),
                                  ({"in": 1, "cached": 0}, SMALL)]:
            self.assertRaises(allot.Unpriced, self.client.reserve, "spend/acme", usage, dimensions=dimensions)
        self.assertRaises(allot.Invalid, self.client.reserve, "tokens/acme", {"in": 1}, dimensions=SMALL)
        self.assertRaises(allot.Invalid, self.client.reserve, "/in/model=small", 1)
        self.assertRaises(allot.NeverFits, self.client.reserve, "spend/acme", {"out": 2**47},
                          dimensions=LARGE)
        hold = self.client.reserve("spend/acme", {"in": 1}, dimensions=SMALL)
        self.assertRaises(allot.Invalid, hold.commit, 0)
        self.assertRaises(allot.Unpriced, hold.commit, {"typo": 5})
        self.assert_usage("spend/acme", 0, 1)

    def test_a_commit_may_add_a_meter_and_may_be_repeated(self) -> None:
        hold = self.client.reserve({"spend/acme": {"in": 100}, "tokens/acme": 50}, dimensions=LARGE)
        for _ in range(2):
            self.client.find(hold.id).commit({"in": 60, "cached": 40}, 7)
        self.assertRaises(allot.AlreadyCommitted, hold.commit, {"in": 60, "cached": 41}, 7)
        self.assert_usage("spend/acme", 64_000, 0)
        self.assert_usage("tokens/acme", 7, 0)
        quantities = [line["quantity"] for line in self.admin.invoice("acme", "2025-06")["lines"]]
        self.assertEqual(quantities, ["40", "60"])

    def test_a_key_outlasts_a_change_of_price(self) -> None:
        first = self.client.reserve("spend/acme", {"out": 100}, dimensions=LARGE, key="k")
        self.reload(BUSINESS + price("out", "large", 'unit_price = "0.02"\nfrom = 2025-06-01', "b"))
        again = self.client.reserve("spend/acme", {"out": 100}, dimensions=LARGE, key="k")
        self.assertEqual((again.id, again.replayed), (first.id, True))
        self.assertRaises(allot.KeyConflict, self.client.reserve, "spend/acme", {"out": 100},
                          dimensions=SMALL, key="k")
        first.commit({"out": 100})
        self.assert_usage("spend/acme", 2_000_000, 0)

    def test_the_closest_price_wins_and_a_tie_is_refused(self) -> None:
        region = '[[price]]\nmeter = "in"\nversion = "r"\nwhere = {region = "eu"}\nunit_price = "0.003"\n'
        self.assertRegex(self.refusal_of_config(BUSINESS + region), r"allot.toml:\d+.*ties with.*region=eu")
        closer = [region.replace("{", f'{{model = "{model}", ').replace("0.003", "0.002")
                  for model in ("small", "large")]
        own = price("in", None, 'unit_price = "0.0005"\ntenant = "vip"', "own")
        self.reload(BUSINESS + region + "".join(closer) + price("in", None, 'unit_price = "0.004"') + own)
        for tenant, dimensions in [("a", LARGE), ("a", LARGE | {"region": "eu"}), ("a", {"region": "eu"}),
                                   ("a", {"model": "x"}), ("a", {"model": "y"}), ("vip", LARGE)]:
            self.client.consume(f"spend/{tenant}", {"in": 1000}, dimensions=dimensions)
        self.assertEqual(self.lines("a"), [("in", "8.00"), ("in (model=large)", "1.00"),
                                           ("in (model=large, region=eu)", "2.00"),
                                           ("in (region=eu)", "3.00")])
        self.assert_usage("spend/a", 14_000_000, 0)
        self.assertEqual(self.lines("vip"), [("in", "0.50")])
        self.assert_usage("spend/vip", 500_000, 0)

    def test_a_price_ends_on_time(self) -> None:
        self.reload(BUSINESS + price("out", "old", 'unit_price = "0.01"\nuntil = 2025-06-20T00:00:02Z'))
        self.restart_at("2025-06-20 00:00:00")
        hold = self.client.reserve("spend/acme", {"out": 100}, dimensions={"model": "old"})
        self.client.consume("spend/acme", {"out": 300}, dimensions={"model": "old"})

        def has_ended() -> bool:
            try:
                self.client.reserve("spend/acme", {"out": 1}, dimensions={"model": "old"}).release()
            except allot.Unpriced:
                return True
            return False
        eventually(has_ended)
        hold.commit({"out": 100})
        self.assert_usage("spend/acme", 4_000_000, 0)
        self.assertEqual(self.lines("acme"), [("out (model=old)", "4.00")])

    def test_two_prices_with_one_version_each_bill_their_own_calls(self) -> None:
        self.config = (BUSINESS + price("out", None, 'unit_price = "0.01"')
                       + price("out", "new", 'unit_price = "0.03"\nfrom = 2025-06-10T12:30:00Z'))
        self.write_config()
        self.restart_at("2025-06-10 12:29:57")

        def cost_of_a_call() -> int:
            before = self.client.query("spend/acme").available
            after = self.client.consume("spend/acme", {"out": 1}, dimensions={"model": "new"}).available
            return before - after

        cheap = 0
        while cost_of_a_call() == 10_000:
            cheap += 1
            time.sleep(0.3)
        self.client.consume("spend/acme", {"out": 100}, dimensions={"model": "new"})
        self.assertGreater(cheap, 1)
        self.restart_at("2025-06-10 12:40:00")
        lines = self.admin.invoice("acme", "2025-06")["lines"]
        self.assertEqual([line["description"] for line in lines], ["out", "out (model=new)"])
        self.assertAlmostEqual(int(lines[0]["quantity"]), cheap, delta=1)  # a call may straddle the change

    def test_a_hold_on_a_budget_that_is_renamed_is_billed_to_its_tenant(self) -> None:
        def named(last: str) -> str:
            return re.sub(r'"spend/(.*?)"', rf'"of/\1/{last}"', BUSINESS)

        self.reload(named("spend"))
        self.admin.set_tenant("acme", plan="basic")
        hold = self.client.reserve("of/acme/spend", {"out": 100}, dimensions=LARGE)
        self.reload(named("cost"))
        hold.commit()
        self.assertIn(("out (model=large)", "1.00"), self.lines("acme"))

    def test_the_budget_follows_the_invoice_through_the_tiers(self) -> None:
        self.reload(BUSINESS + price("out", "tiered", TIERS))
        tiered = {"model": "tiered"}

        def await_invoice(total: str, next_unit: int) -> None:
            self.assertEqual(self.admin.invoice("acme", "2025-06")["total"], total)
            eventually(lambda: self.client.query("spend/acme").committed == Decimal(total) * 10**6)
            with self.client.reserve("spend/acme", {"out": 1}, dimensions=tiered):
                self.assertEqual(self.client.query("spend/acme").reserved, next_unit)
        self.client.consume("spend/acme", {"out": 60}, dimensions=tiered)
        await_invoice("1.00", 20_000)
        self.ingest("acme", "e", "2025-06-02T00:00:00Z", "out", 90, model="tiered")
        await_invoice("3.30", 10_000)
        self.daemon.kill()
        self.restart_at("2025-06-11 00:00:00")
        self.client.consume("spend/acme", {"out": 100}, dimensions=tiered)
        await_invoice("4.30", 10_000)
        self.restart_at("2025-07-01 00:00:00")
        with self.client.reserve("spend/acme", {"out": 5}, dimensions=tiered):
            eventually(lambda: self.client.query("spend/acme").committed == 0)
            self.assert_usage("spend/acme", 0, 0)

    def test_commits_on_a_metered_quota_reach_the_budget_and_are_billed_once(self) -> None:
        self.reload(BUSINESS.replace('{name = "cached",', '{name = "cached", quota = "tokens/{tenant}",')
                    + price("cached", None, 'unit_price = "0.01"'))
        self.client.consume("tokens/acme", 300)
        eventually(lambda: self.client.query("spend/acme").committed == 3_000_000)
        self.client.reserve({"spend/acme": {"cached": 100}, "tokens/acme": 100}).commit()
        self.assertEqual(self.lines("acme"), [("cached", "4.00")])

    def test_dimensions_stay_text(self) -> None:
        self.reload(BUSINESS + price("out", None, 'unit_price = "0.01"'))
        values = ["a/b//c", "%2F", "%", "", "*", "x=y", '"\\\n\x00', "<b>é</b>", "=1+1"]
        for value in values:
            self.client.consume("spend/acme", {"out": 1}, dimensions={"model": value})
        report = self.ask("usage", "acme", "2025-06", "--group", "model")["usage"]
        self.assertCountEqual([row["dimensions"]["model"] for row in report], values)
        self.assertRaises(allot.Invalid, self.client.consume, "spend/acme", {"out": 1},
                          dimensions={"model": "x" * 300})

    def test_the_budget_follows_a_price_that_is_corrected(self) -> None:
        self.spend("acme", "10")
        self.ingest("globex", "e", "2025-06-09T00:00:00Z", "out", 500, model="new")
        self.reload(BUSINESS.replace('"0.01"', '"0.04"') + price("out", "new", 'unit_price = "0.04"'))
        eventually(lambda: self.client.query("spend/acme").committed == 40_000_000)
        eventually(lambda: self.client.query("spend/globex").committed == 20_000_000)
        self.reload(BUSINESS)
        eventually(lambda: self.client.query("spend/acme").committed == 10_000_000)

    def test_a_small_cut_in_a_fractional_price_is_given_back_but_rounding_is_not(self) -> None:
        for tenant, quantity in [("acme", 1_000_001), ("acme", 1), ("globex", 1), ("globex", 1)]:
            self.client.consume(f"spend/{tenant}", {"in": quantity}, dimensions=SMALL)
        self.assert_usage("spend/acme", 150_002, 0)
        self.ask("usage", "acme", "2025-06")
        self.reload(BUSINESS.replace('"0.00000015"', '"0.00000014"'))
        eventually(lambda: self.client.query("spend/acme").committed == 140_001)
        self.assert_usage("spend/globex", 2, 0)

    def test_a_misspelt_dimension_does_not_get_the_price_for_all_the_rest(self) -> None:
        self.reload(BUSINESS + price("out", None, 'unit_price = "0.001"'))
        self.assertRaises(allot.Unpriced, self.client.consume, "spend/acme", {"out": 1},
                          dimensions={"modle": "large"})
        for dimensions in ({}, {"region": "eu"}, {"model": "new", "team": "a"}, LARGE | {"team": "a"}):
            self.client.consume("spend/acme", {"out": 1}, dimensions=dimensions)
        self.assert_usage("spend/acme", 13_000, 0)

    def test_a_dimension_for_reports_is_not_refused_over_a_price_that_could_not_apply(self) -> None:
        past = 'unit_price = "1"\nuntil = 2025-06-01T00:00:00Z\nwhere = { model = "large", region = "eu" }'
        own = 'unit_price = "0.002"\ntenant = "globex"'
        self.reload(BUSINESS + price("in", None, past) + price("out", None, own, "own"))
        self.client.consume("spend/acme", {"in": 1}, dimensions=LARGE | {"team": "a"})
        self.assert_usage("spend/acme", 1000, 0)
        self.client.consume("spend/globex", {"out": 1}, dimensions={"team": "a"})
        self.assert_usage("spend/globex", 2000, 0)

    def test_people_are_shown_a_budget_as_money_and_programs_its_units(self) -> None:
        self.spend("acme", "12.50")
        with self.client.reserve({"spend/acme": {"out": 42}, "tokens/acme": 7}, dimensions=LARGE):
            self.assertIn("spend/acme=0.42 tokens/acme=7", self.output_of("allot", "holds", "spend/acme"))
            self.assertEqual(self.ask("holds", "spend/acme")["quotas"]["spend/acme"], 420_000)
            self.assertIn("12.50 committed, 0.42 reserved, 37.08 available of 50.00",
                          self.output_of("allot", "explain", "spend/acme", "37.08"))
            self.assertEqual(self.refusal("explain", "spend/acme", "37.09")["levels"][0]["limit"], 50_000_000)
            self.assertRegex(self.output_of("allot", "top", "--count", "1"),
                             r"(?s)spend/acme .* 12\.92 +0\.42 +50\.00 .* spend/acme=0\.42")

    def test_a_price_of_another_period_splits_no_peak(self) -> None:
        meter = '{name = "seats", aggregation = "max", dimensions = ["model"]}'
        self.reload(BUSINESS.replace("meter = [", f"meter = [{meter},")
                    + price("seats", None, 'unit_price = "1"')
                    + price("seats", "x", 'unit_price = "2"\nuntil = 2020-01-01'))
        for model, seats in [("x", 10), ("y", 8)]:
            self.ingest("acme", model, "2025-06-09T00:00:00Z", "seats", seats, dimensions={"model": model})
        self.assertEqual(self.lines("acme"), [("seats", "10.00")])

    def test_a_name_that_is_too_long_for_a_tenant_takes_no_usage(self) -> None:
        self.assertRaises(allot.Invalid, self.spend, "x" * 201, "1")

    def test_a_flood_of_dimensions_leaves_room_once_it_is_over(self) -> None:
        self.reload(BUSINESS + price("out", None, 'unit_price = "0.01"'))
        taken = 0
        with self.assertRaises(allot.TableFull):
            while True:
                self.client.consume("spend/acme", {"out": 1}, dimensions={"model": str(taken)})
                taken += 1
        self.client.consume("spend/other", 1)

        def has_room() -> bool:
            try:
                return bool(self.spend("acme", "1"))
            except allot.TableFull:
                return False
        eventually(has_room)
        self.assertEqual(Decimal(self.admin.invoice("acme", "2025-06")["total"]), 1 + Decimal(taken) / 100)

    def test_the_commands_and_http_take_usage(self) -> None:
        held = self.ask("reserve", "requests/acme", "1", "spend/acme", "in=1200,out=400", "--dimension",
                        "model=large")
        self.assertEqual(held["available"], 44_800_000)
        self.ask("progress", held["id"], "in=1200,out=10")
        self.ask("commit", held["id"], "in=1200,out=100")
        self.ask("consume", "spend/acme", "out=100", "--dimension", "model=large")
        self.assertEqual(self.refusal("consume", "spend/acme", "out=1")["status"], "unpriced")
        call = {"quota": "spend/acme", "usage": {"out": 200}, "dimensions": LARGE}
        held = self.http("POST", "/v1/reservations", {"quotas": [{"quota": "tokens/a", "amount": 9}, call]})
        self.http("POST", f"/v1/reservations/{held['id']}/progress", {"usage": {"out": 5}})
        self.http("POST", f"/v1/reservations/{held['id']}/commit", {"usage": {"out": 50}, "amounts": [4]})
        self.http("POST", "/v1/consume", call)
        self.http("POST", "/v1/consume", call | {"dimensions": {}}, code=422)
        self.http("POST", "/v1/consume", call | {"usage": {"out": -1}}, code=400)
        self.assert_usage("spend/acme", 5_700_000, 0)
        self.assert_usage("tokens/a", 4, 0)
