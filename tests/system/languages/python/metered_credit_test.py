"""A prepaid tenant's metered quota grants no more than its credit pays for."""

import json
from concurrent.futures import ThreadPoolExecutor

import allot
from business import BUSINESS, LARGE, WithBusiness, WithPrepaid, price, principal
from rig import eventually

CENT = 10_000


def metered(terms: str = 'unit_price = "0.01"', more: str = "") -> str:
    return (BUSINESS.replace("meter = [", f'meter = [{more}{{name = "words", quota = "tokens/{{tenant}}"}}, ')
            .replace("quota = [", 'quota = [{name = "tokens/*/*", limit = 500}, ', 1)
            + (price("words", None, terms) if terms else "")
            + principal("old", 'scopes = ["reserve"]\nquotas = ["tokens"]'))


class MeteredCredit(WithPrepaid):
    config = metered()

    def take_all(self, step: int, quota: str = "tokens/acme") -> int:
        taken = 0
        try:
            while self.client.consume(quota, step):
                taken += step
        except allot.Exhausted:
            pass
        return taken

    def expired(self, *call, **options) -> allot.Hold:
        hold = self.client.reserve(*call, ttl=0.001, **options)
        eventually(lambda: self.client.query("spend/acme").reserved == 0)
        return hold

    def test_with_no_credit_nothing_is_granted_and_other_tenants_are_not_asked(self) -> None:
        refusal = self.refusal("consume", "tokens/acme", "1")
        self.assertEqual([refusal[name] for name in ("status", "cause", "quota", "available")],
                         ["exhausted", "credit", "tokens/acme", 0])
        self.assertIsNone(refusal["retry_after_ms"])
        self.assertEqual(self.refusal("explain", "tokens/acme", "1")["quota"], "spend/acme")
        self.assertEqual(self.take_all(100, "tokens/globex"), 1000)
        self.admin.set_tenant("acme", plan="basic")
        self.assertEqual(self.take_all(100), 1000)

    def test_the_limit_of_the_budget_refuses_however_much_credit_there_is(self) -> None:
        self.admin.add_credit("acme", "10", key="first")
        self.ask("limit", "set", "spend/acme", "3.00")
        self.assertEqual(self.take_all(100), 300)
        refusal = self.refusal("consume", "tokens/acme", "1")
        self.assertEqual((refusal["status"], refusal["cause"]), ("exhausted", "budget"))
        self.assertGreater(refusal["retry_after_ms"], 0)

    def test_it_shares_the_credit_with_priced_calls_and_is_billed_once(self) -> None:
        self.admin.add_credit("acme", "3", key="first")
        self.spend("acme", "1")
        balance = self.client.consume("tokens/acme", 50)
        self.assertEqual((balance.available, len(balance.limits)), (950, 1))
        self.assert_usage("spend/acme", 150 * CENT, 0)
        refusal = self.refusal("reserve", "tokens/acme/key", "400")
        self.assertEqual((refusal["available"], refusal["limits"][0]["remaining"]), (150, 150))
        with ThreadPoolExecutor(4) as pool:
            taken = pool.map(self.take_all, [1] * 4, ["tokens/acme", "tokens/acme/key"] * 2)
            self.assertEqual(sum(taken), 150)
        self.daemon.kill()
        self.restart_at("2025-06-11 00:00:00")
        self.assert_credit("0.00")
        self.assert_usage("spend/acme", 300 * CENT, 0)
        self.assertEqual(self.lines("acme")[:2], [("out (model=large)", "1.00"), ("words", "2.00")])
        self.assertEqual(self.ask("ledger", "verify", "--data-dir", "data")["status"], "ok")

    def test_a_hold_takes_the_amounts_that_its_caller_named(self) -> None:
        self.admin.add_credit("acme", "3", key="first")
        hold = self.client.reserve({"requests/acme": 1, "tokens/acme": 200, "tokens/acme/key": 50}, key="k")
        self.assertEqual([limit.limit for limit in hold.limits], [10, 1000, 500])
        self.assert_usage("spend/acme", 0, 250 * CENT)
        self.assertRaises(allot.Exhausted, self.spend, "acme", "0.51")
        self.assertEqual(self.client.find_by_key("requests/acme", "k").id, hold.id)
        self.assertRaises(allot.Invalid, hold.commit, 1, 60)
        self.assertRaises(allot.Invalid, hold.commit, {"words": 60})
        for _ in range(2):
            self.client.find(hold.id).commit(1, 60, 10)
        self.assertRaises(allot.AlreadyCommitted, hold.commit, 1, 61, 10)
        self.assert_usage("spend/acme", 70 * CENT, 0)
        self.client.reserve("tokens/acme", 100).release()
        self.client.reserve("tokens/acme", 10).commit(20)
        self.client.reserve("tokens/acme", 10).commit()
        self.assert_usage("tokens/acme", 100, 0)
        self.assert_credit("2.00")

    def test_a_key_outlasts_a_change_of_plan(self) -> None:
        self.admin.add_credit("globex", "1", key="first")
        self.client.consume("tokens/globex", 100, key="k")
        self.admin.set_tenant("globex", plan="prepaid")
        self.assertTrue(self.client.consume("tokens/globex", 100, key="k").replayed)
        self.assertRaises(allot.Exhausted, self.client.consume, "tokens/globex", 100, key="other")

    def test_progress_and_a_late_commit_are_paid_for(self) -> None:
        self.admin.add_credit("acme", "3", key="first")
        hold = self.client.reserve("tokens/acme", 200, ttl=60)
        hold.progress(30)
        hold.extend(0.001)
        eventually(lambda: self.client.query("tokens/acme").reserved == 0)
        self.assert_credit("2.70")
        for _ in range(2):
            hold.commit(45)
            self.assertTrue(hold.charged)
        self.assertRaises(allot.AlreadyCommitted, hold.commit, 46)
        self.assert_usage("tokens/acme", 45, 0)
        self.assert_credit("2.55")

    def test_a_late_commit_takes_the_credit_before_it_answers(self) -> None:
        self.admin.add_credit("acme", "3", key="first")
        for spent in (100, 200, 300):
            self.expired("tokens/acme", 100).commit(100)
            self.assert_usage("spend/acme", spent * CENT, 0)
        self.assertEqual(self.take_all(1), 0)
        self.assert_credit("0.00")

    def test_a_late_commit_that_its_quota_refuses_costs_nothing(self) -> None:
        self.reload(self.config.replace('"tokens/*/*",', '"tokens/*/*", overrun = "refuse",'))
        self.admin.add_credit("acme", "3", key="first")
        self.assertRaises(allot.Expired, self.expired("tokens/acme/key", 100).commit)
        self.expired({"tokens/acme": 10, "tokens/acme/key": 100}).commit()
        self.assert_usage("spend/acme", 10 * CENT, 0)
        self.assert_credit("2.90")

    def test_a_budget_that_refuses_overruns_refuses_a_late_commit(self) -> None:
        self.reload(self.config.replace('kind = "budget",', 'kind = "budget", overrun = "refuse",'))
        self.admin.add_credit("acme", "1", key="first")
        self.assertRaises(allot.Expired, self.expired("tokens/acme", 10).commit, 900)
        self.assert_usage("tokens/acme", 0, 0)
        self.assert_credit("1.00")

    def test_a_late_commit_of_a_priced_call_needs_usage(self) -> None:
        self.admin.add_credit("acme", "3", key="first")
        hold = self.expired("spend/acme", {"out": 100}, dimensions=LARGE)
        self.assertRaises(allot.Invalid, hold.commit, 1, 100)
        self.assert_usage("spend/acme", 0, 0)

    def test_a_repeat_is_known_once_its_prices_have_been_evicted(self) -> None:
        self.reload(self.config + '[templates]\nevict_after = "50ms"\n')
        self.admin.add_credit("acme", "3", key="first")
        call = {"spend/acme": {"out": 10}, "tokens/acme": 20}
        late, done = self.expired(call, dimensions=LARGE), self.client.reserve(call, dimensions=LARGE)
        done.commit({"out": 5}, 10)
        evictions = self.ask("status")["evictions"]
        # The other price stays in use.
        eventually(lambda: self.client.reserve("spend/acme", {"out": 1}, dimensions=LARGE).release() is None
                   and self.ask("status")["evictions"] > evictions)
        for hold in (done, late, late):
            hold.commit({"out": 5}, 10)
            self.assertRaises(allot.AlreadyCommitted, hold.commit, {"out": 5}, 11)
        self.assert_credit("2.70")

    def test_a_budget_that_refuses_overruns_lets_a_commit_through_a_rise_in_price(self) -> None:
        self.reload(self.config.replace('kind = "budget",', 'kind = "budget", overrun = "refuse",'))
        self.admin.add_credit("acme", "10", key="first")
        plain = self.client.reserve("tokens/acme", 100)
        priced = self.client.reserve("spend/acme", {"out": 100}, dimensions=LARGE)
        self.assertRaises(allot.ExceedsHold, plain.commit, 101)
        self.reload(self.config.replace('unit_price = "0.01"', 'unit_price = "0.02"'))
        self.assertRaises(allot.ExceedsHold, priced.commit, {"out": 101})
        for hold, used in ((plain, 90), (priced, {"out": 90})):
            hold.progress(used)
            hold.commit(used)
        self.assertEqual(self.lines("acme")[:2], [("out (model=large)", "1.80"), ("words", "1.80")])
        self.assert_credit("6.40")

    def test_a_hold_outlasts_a_lost_segment_and_its_meter(self) -> None:
        self.admin.add_credit("acme", "3", key="first")
        first, second, third = (self.client.reserve("tokens/acme", 100, ttl=3600).detach() for _ in range(3))
        self.stop_daemon()
        for file in self.segments.iterdir():
            file.unlink()
        self.start_daemon()
        self.ask("commit", first, "40")
        self.assert_usage("spend/acme", 40 * CENT, 200 * CENT)
        self.reload(self.config.replace(', quota = "tokens/{tenant}"', ""))
        self.ask("commit", second, "10")
        self.ask("commit", third)
        self.assertEqual(self.ask("query", "tokens/acme")["committed"], 150)
        self.assertEqual(self.lines("acme")[0], ("words", "0.40"))
        self.assert_credit("2.60")

    def test_a_priced_call_pays_for_it_too_unless_it_names_the_meter(self) -> None:
        self.admin.add_credit("acme", "3", key="first")
        hold = self.client.reserve({"spend/acme": {"out": 100}, "tokens/acme": 150}, dimensions=LARGE)
        self.assert_usage("spend/acme", 0, 250 * CENT)
        hold.commit({"out": 10, "in": 100}, 20)
        self.assert_usage("spend/acme", 40 * CENT, 0)
        hold = self.client.reserve({"spend/acme": {"words": 100}, "tokens/acme": 100})
        self.assert_usage("spend/acme", 40 * CENT, 100 * CENT)
        hold.commit({"words": 50}, 50)
        self.assert_credit("2.10")
        self.assertIn(("words", "0.70"), self.lines("acme"))

    def test_a_commit_cannot_add_the_meter_that_its_quota_is_billed_to(self) -> None:
        hold = self.client.reserve({"spend/globex": {"out": 100}, "tokens/globex": 100}, dimensions=LARGE)
        self.assertRaises(allot.Invalid, hold.commit, {"out": 10, "words": 50}, 50)
        hold.commit({"out": 10}, 50)
        self.assertEqual(self.lines("globex"), [("out (model=large)", "0.10"), ("words", "0.50")])

    def test_a_meter_that_the_reserve_named_bills_only_what_the_commit_gives_it(self) -> None:
        hold = self.client.reserve({"spend/globex": {"out": 9, "words": 9}, "tokens/globex": 9},
                                   dimensions=LARGE)
        hold.commit({"out": 5})
        self.assertEqual(self.lines("globex"), [("out (model=large)", "0.05")])

    def test_a_call_has_one_budget_and_eight_items(self) -> None:
        self.admin.add_credit("acme", "3", key="first")
        self.admin.set_tenant("globex", plan="prepaid")
        self.assertRaises(allot.Invalid, self.client.reserve, {"tokens/acme": 1, "tokens/globex": 1})
        self.assertRaises(allot.Invalid, self.client.reserve, {"spend/other": {"out": 1}, "tokens/acme": 1},
                          dimensions=LARGE)
        others = {f"requests/{name}": 1 for name in "abcde"}
        self.client.reserve(others | {"tokens/acme": 1}).commit()
        self.assertRaises(allot.Invalid, self.client.reserve, others | {"requests/f": 1, "tokens/acme": 1})

    def test_a_package_needs_its_whole_price(self) -> None:
        self.reload(metered('model = "package"\npackage_size = 100\npackage_price = "6"'))
        self.admin.add_credit("acme", "11", key="first")
        eventually(lambda: self.take_all(10) is not None
                   and self.client.query("tokens/acme").committed >= 100)
        self.assertEqual(self.admin.tenant("acme")["credit"], "5.00")
        self.assertEqual(self.take_all(1), 0)

    def test_two_meters_of_one_quota_are_both_paid_for(self) -> None:
        self.reload(metered(more='{name = "keyed", quota = "tokens/{tenant}/key"}, ')
                    + price("keyed", None, 'unit_price = "0.02"'))
        self.admin.add_credit("acme", "3", key="first")
        self.assertEqual(self.take_all(10, "tokens/acme/key"), 100)
        self.assert_credit("0.00")
        self.admin.add_credit("acme", "3", key="second")
        self.client.reserve({"spend/acme": {"words": 10}, "tokens/acme/key": 10}).commit()
        self.assertEqual(self.lines("acme")[:2], [("keyed", "2.20"), ("words", "1.10")])
        self.assert_credit("2.70")

    def test_a_waiter_is_served_by_a_top_up(self) -> None:
        with ThreadPoolExecutor(1) as pool:
            waiter = pool.submit(self.client.consume, "tokens/acme", 100, wait=60)
            self.admin.add_credit("acme", "0.99", key="first")
            self.await_waiters("spend/acme", 1)
            self.admin.add_credit("acme", "0.01", key="second")
            self.assertEqual(waiter.result().available, 900)

    def test_a_token_needs_only_the_quota(self) -> None:
        self.admin.add_credit("acme", "1", key="first")
        hold = self.http("POST", "/v1/reservations", {"quota": "tokens/acme", "amount": 100}, token="old")
        self.http("POST", f"/v1/reservations/{hold['id']}/commit", {"amount": 70}, token="old")
        response, text = self.request("POST", "/v1/consume", {"quota": "tokens/acme", "amount": 31}, "old")
        self.assertEqual((response.status, response.getheader("X-RateLimit-Remaining")), (429, "30"))
        self.assertEqual(json.loads(text)["cause"], "credit")


class WithNoPrice(WithPrepaid):
    config = metered("")

    def test_it_is_refused_unless_the_meter_is_free(self) -> None:
        refusal = self.refusal("consume", "tokens/acme", "1")
        self.assertIn("no [[price]] covers the meter of", refusal["message"])
        self.reload(self.config.replace('{name = "words",', '{name = "words", free = true,'))
        self.assertEqual(self.client.consume("tokens/acme", 1).available, 999)


class InADomain(WithBusiness):
    config = metered() + '[[domain]]\nname = "lab"\nusers = ["nobody"]\nquotas = ["tokens/globex"]\n'

    def test_the_domain_needs_the_budget_too(self) -> None:
        self.admin.set_tenant("globex", plan="prepaid")
        self.admin.add_credit("globex", "3", key="first")
        consume = ("--domain", "lab", "consume", "tokens/globex", "300")
        self.assertEqual(self.refusal(*consume)["status"], "forbidden")
        self.config = self.config.replace('["tokens/globex"]', '["tokens/globex", "spend/globex"]')
        self.write_config()
        self.restart_at(self.clock)
        self.ask(*consume)
        self.assertEqual(self.refusal(*consume)["cause"], "credit")
