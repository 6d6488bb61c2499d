"""The bounds on price records, and commits that find the table full."""

import contextlib

import allot
from business import BUSINESS, WithBusiness, price
from rig import eventually


class DimensionValues(WithBusiness):
    config = BUSINESS + price("out", None, 'unit_price = "0.01"') + "[templates]\nevict_after = '1h'\n"
    max_quotas = 20_000

    def call(self, tenant: str, model: str) -> None:
        self.client.consume(f"spend/{tenant}", {"out": 1}, dimensions={"model": model})

    def test_one_tenants_flood_stops_at_its_bound_and_others_go_on(self) -> None:
        for number in range(4096):
            self.call("acme", str(number))
        with self.assertRaises(allot.TableFull) as refusal:
            self.call("acme", "one more")
        self.assertEqual((refusal.exception.cause, refusal.exception.quota),
                         ("too_many_dimension_values", "spend/acme"))
        self.call("acme", "0")
        self.call("acme", "large")
        self.call("globex", "one more")
        self.assertEqual(self.admin.invoice("acme", "2025-06")["total"], "40.98")

        def explained(model: str) -> list[str]:
            return ["explain", "spend/acme", "out=1", "--dimension", f"model={model}"]
        self.assertEqual(self.refusal(*explained("another"))["status"], "table_full")
        self.assertEqual(self.ask(*explained("0"))["status"], "ok")
        self.restart_at("2025-06-11 00:00:01")
        self.assertRaises(allot.TableFull, self.call, "acme", "another")
        self.reload(self.config.replace("'1h'", "'50ms'"))
        eventually(lambda: self.ask("status")["evictions"] > 4000)
        self.assertRaises(allot.TableFull, self.call, "acme", "another")
        self.restart_at("2025-06-12 00:00:01")
        self.call("acme", "another")

    def test_a_commit_that_finds_the_table_full_says_so_and_can_be_repeated(self) -> None:
        self.max_quotas = 256
        self.reload(self.config + price("in", None, 'unit_price = "0.01"'))
        self.restart_at(self.clock)
        hold = self.client.reserve("spend/globex", {"out": 5}, dimensions={"model": "its own"})
        flood = []
        with self.assertRaises(allot.TableFull):
            while True:
                flood.append(self.client.reserve("spend/acme", {"out": 1},
                                                 dimensions={"model": str(len(flood))}))
        self.assertRaises(allot.TableFull, hold.commit, {"out": 5, "in": 2})
        flood.clear()

        def commits() -> bool:
            with contextlib.suppress(allot.TableFull):
                hold.commit({"out": 5, "in": 2})
            return hold.state == allot.State.COMMITTED
        eventually(commits)
        self.assertEqual(self.admin.invoice("globex", "2025-06")["total"], "0.07")

    def test_a_value_that_is_too_long_is_named_as_the_cause(self) -> None:
        with self.assertRaisesRegex(allot.Invalid, "dimensions must be up to 255 bytes"):
            self.call("acme", "x" * 300)


class AtAFullTable(WithBusiness):
    config = (BUSINESS.replace('{name = "cached",', '{name = "cached", quota = "tokens/{tenant}",')
              + price("cached", None, 'unit_price = "1"') + "[templates]\nevict_after = '50ms'\n")

    def test_a_late_commit_is_told_to_try_again(self) -> None:
        evictions = self.ask("status")["evictions"]
        hold = self.client.reserve("tokens/acme", 5, ttl=0.001)
        eventually(lambda: self.ask("status")["evictions"] > evictions)
        flood = []
        with self.assertRaises(allot.TableFull):
            while True:
                flood.append(self.client.reserve(f"tokens/{len(flood)}", 1))
        self.assertRaises(allot.TableFull, hold.commit, 5)
        flood.clear()

        def is_charged() -> bool:
            with contextlib.suppress(allot.TableFull):
                hold.commit(5)
            return hold.charged
        eventually(is_charged)
        self.assertEqual(self.admin.invoice("acme", "2025-06")["total"], "5.00")
