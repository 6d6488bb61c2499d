"""Tenants, plans and overrides at run time."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from subprocess import DEVNULL

import allot
from business import BUSINESS, LARGE, WithBusiness, price
from rig import SOURCE, eventually


class Plans(WithBusiness):
    def limits(self) -> list[int]:
        return [self.client.query(f"{name}/acme").limit for name in ("spend", "requests")]

    def test_an_override_wins_over_a_plan_and_a_plan_over_the_config(self) -> None:
        self.spend("acme", "30")
        self.assertRaises(allot.UnknownQuota, self.client.query, seats := self.client.quota("seats/acme"))
        self.assertFalse(self.admin.set_tenant("acme", plan="pro")["replayed"])
        self.assertTrue(self.admin.set_tenant("acme", plan="pro")["replayed"])
        self.assertEqual(self.limits(), [500_000_000, 100])
        self.assert_usage("spend/acme", 30_000_000, 0)
        self.assertIn("is 75.50", self.output_of("allot", "limit", "set", "spend/acme", "75.50"))
        self.admin.set_tenant("acme", plan="basic")
        self.daemon.kill()
        self.restart_at("2025-06-10 13:00:00")
        self.assertEqual(self.limits() + [self.client.query(seats).limit], [75_500_000, 10, 3])
        self.admin.unset_limit("spend/acme")
        self.assertEqual(self.client.query("spend/acme").available, 20_000_000)

    def test_a_suspended_or_ended_tenant_is_refused_and_its_holds_still_commit(self) -> None:
        self.assertEqual(self.refusal("tenant", "suspend", "acme")["status"], "unknown_tenant")
        self.ask("tenant", "set", "acme", "--plan", "pro", "--actor", "signup")
        hold = self.client.reserve("spend/acme", {"out": 100}, dimensions=LARGE)
        self.assertEqual(self.ask("tenant", "suspend", "acme")["state"], "suspended")
        for quota in ("spend/acme", "requests/acme"):
            self.assertRaises(allot.Forbidden, self.client.consume, quota, 1)
        hold.commit({"out": 50})
        self.spend("other", "1")
        self.admin.resume("acme")
        self.spend("acme", "1")
        self.assertEqual(self.admin.end("acme")["state"], "ended")
        self.assertEqual(self.refusal("consume", "spend/acme", "1")["cause"], "tenant_inactive")
        self.assertRaises(allot.Invalid, self.admin.resume, "acme")
        history = self.admin.tenant("acme")["history"]
        self.assertEqual([step["action"] for step in history], ["set", "suspend", "resume", "end"])
        dump = self.output_of("allot", "--json", "ledger", "dump", "--data-dir", self.folder / "data")
        self.assertRegex(dump, r'"actor":"signup".*tenant_set|tenant_set.*"actor":"signup"')

    def test_the_fee_and_what_it_includes_are_shared_out_by_days(self) -> None:
        self.admin.set_tenant("acme", plan="basic", start="2025-05-21")
        self.admin.set_tenant("acme", plan="pro")
        self.admin.end("acme", start="2025-07-11")
        self.spend("acme", "15")
        self.assertEqual(self.lines("acme", "2025-05"), [("Plan basic, 11 of 31 days", "3.55")])
        self.assertEqual(self.lines("acme"), [
            ("out (model=large)", "15.00"), ("Plan basic, 9 of 30 days", "3.00"),
            ("Plan pro, 21 of 30 days", "34.30"), ("Usage included in the plan", "-14.00")])
        self.restart_at("2025-09-02 00:00:00")
        listed = self.output_of("allot", "--json", "invoice", "list", "acme")
        self.assertEqual([(row["period"], row["total"]) for row in map(json.loads, listed.splitlines())],
                         [("2025-05", "3.55"), ("2025-06", "38.30"), ("2025-07", "15.81")])
        self.assertEqual(self.ask("invoice", "close", "--all", "2025-05")["closed"], 1)
        with self.assertRaisesRegex(allot.Invalid, "2025-05 is closed.*before 2025-06-01"):
            self.admin.set_tenant("acme", plan="pro", start="2025-05-31")
        self.assertRaises(allot.Invalid, self.admin.set_tenant, "acme", anchor_day=5)

    def test_late_usage_is_covered_by_what_the_closed_period_included(self) -> None:
        self.admin.set_tenant("acme", plan="pro", start="2025-05-01")
        self.ingest("acme", "a", "2025-05-02T00:00:00Z", "out", 1500, model="large")
        eventually(lambda: self.admin.invoice("acme", "2025-05")["watermark"] > "2025-06")
        self.assertEqual(self.ask("invoice", "close", "acme", "2025-05")["total"], "49.00")
        self.ingest("acme", "b", "2025-05-03T00:00:00Z", "out", 800, model="large")
        self.assertEqual(self.admin.invoice("acme", "2025-06")["total"], "52.00")

    def test_spending_is_by_model_though_one_price_covers_them_all(self) -> None:
        self.reload(BUSINESS + price("out", None, 'unit_price = "0.02"'))
        for model, units in (("one", 100), ("two", 300), ("large", 50)):
            self.client.consume("spend/acme", {"out": units}, dimensions={"model": model})
        self.ingest("acme", "a", "2025-06-09T00:00:00Z", "in", 7, model="new")
        self.assertEqual([(row["meter"], row["dimensions"]["model"], row["quantity"], row["amount"])
                          for row in self.admin.tenant("acme")["spending"]],
                         [("in", "new", "7", None), ("out", "one", "100", "2.00"),
                          ("out", "two", "300", "6.00"), ("out", "large", "50", "0.50")])

    def test_a_planned_change_takes_effect_by_itself(self) -> None:
        self.admin.set_tenant("acme", plan="pro")
        self.admin.set_tenant("acme", plan="prepaid", start="2025-08-01")
        self.assertIn("on the plan pro, with 0.00 USD of credit. From 2025-07-01 it is on the plan basic.",
                      self.output_of("allot", "tenant", "set", "acme", "--plan=basic", "--from=2025-07-01"))
        self.assertEqual(self.admin.end("acme", start="2025-09-01")["next_plan"],
                         {"plan": "basic", "from": "2025-07-01"})
        self.restart_at("2025-06-30 23:59:58")
        self.assertEqual(self.limits(), [500_000_000, 100])
        eventually(lambda: self.limits() == [50_000_000, 10])
        self.assertEqual(self.admin.tenant("acme")["next_plan"], {"plan": None, "from": "2025-09-01"})

    def test_a_late_retry_with_its_key_undoes_no_later_change(self) -> None:
        def sign_up(plan: str) -> tuple[int, dict[str, object]]:
            response, text = self.request("PUT", "/v1/tenants/acme", {"plan": plan},
                                          headers={"Idempotency-Key": "signup"})
            return response.status, json.loads(text)
        batch = [{"tenant": "acme", "plan": "prepaid"}, {"tenant": "globex", "plan": "prepaid"}]
        self.assertFalse(sign_up("basic")[1]["replayed"])
        self.assertEqual(self.admin.set_tenants(batch, key="batch")["changed"], 2)
        self.admin.suspend("acme", key="unpaid")
        self.admin.end("acme", key="gone")
        self.admin.set_tenant("acme", plan="pro")
        self.admin.resume("acme")
        self.restart_at(self.clock)
        self.assertEqual(self.admin.set_tenants(batch, key="batch")["changed"], 0)
        for answer in (sign_up("basic")[1], self.ask("tenant", "suspend", "acme", "--key", "unpaid"),
                       self.admin.end("acme", key="gone")):
            self.assertEqual((answer["replayed"], answer["plan"], answer["state"]), (True, "pro", "active"))
        status, answer = sign_up("prepaid")
        self.assertEqual((status, answer["status"]), (422, "key_conflict"))
        self.assertRaises(allot.KeyConflict, self.admin.resume, "acme", key="unpaid")
        self.assertFalse(self.admin.add_credit("acme", "5", key="signup")["replayed"])

    def test_a_request_that_changed_nothing_undoes_nothing_either(self) -> None:
        batch = [{"tenant": "acme", "plan": "basic"}, {"tenant": "globex", "plan": "basic"}]
        self.admin.set_tenant("acme", plan="basic")
        self.assertTrue(self.admin.resume("acme", key="paid")["replayed"])
        self.assertEqual(self.admin.set_tenants(batch, key="sync"), {"changed": 1, "unchanged": 1})
        self.admin.set_tenant("acme", plan="pro")
        self.admin.suspend("acme")
        self.admin.resume("acme", key="paid")
        self.admin.set_tenants(batch, key="sync")
        self.assertRaises(allot.KeyConflict, self.admin.set_tenants, batch, key="paid")
        tenant = self.admin.tenant("acme")
        self.assertEqual((tenant["plan"], tenant["state"], len(tenant["history"])), ("pro", "suspended", 3))

    def test_a_change_that_was_cancelled_hides_no_planned_end(self) -> None:
        for plan, start in (("pro", None), ("basic", "2025-07-01"), ("pro", "2025-07-01")):
            answer = self.admin.set_tenant("acme", plan=plan, start=start)
        self.assertIsNone(answer["next_plan"])
        self.assertEqual(self.admin.end("acme", start="2025-09-01")["next_plan"]["from"], "2025-09-01")

    def test_a_top_up_says_when_it_has_made_its_tenant(self) -> None:
        made = "had not been set up"
        self.assertIn(made, self.output_of("allot", "credit", "add", "amce", "5", "--key", "a"))
        self.assertNotIn(made, self.output_of("allot", "credit", "add", "amce", "5", "--key", "b"))

    def test_bad_input_is_named_and_changes_nothing(self) -> None:
        self.admin.set_tenant("acme", plan="basic", start="2025-05-01")
        self.assertIn('"gold"', self.refusal("tenant", "set", "acme", "--plan", "gold")["message"])
        for body in [{"plan": "pro", "from": "1/7/2025"}, {"time_zone": "Mars"}, {"anchor_day": 32},
                     {"plna": "pro"}, {"from": "2025-07-01"}, {"plan": 5}]:
            self.http("PUT", "/v1/tenants/acme", body, code=400)
        self.http("PUT", "/v1/tenants/a%2Fb", {}, code=400)
        batch = [{"tenant": "new", "plan": "pro"}, {"tenant": "bad", "plan": "gold"}]
        self.assertIn('"bad"', self.http("POST", "/v1/tenants", {"tenants": batch}, code=400)["message"])
        self.http("GET", "/v1/tenants/new", code=404)
        self.assertEqual(len(self.admin.tenant("acme")["history"]), 1)
        without = BUSINESS.replace('name = "basic"', 'name = "renamed"')
        self.assertRegex(self.refusal_of_config(without), '"basic".*"acme"')
        self.admin.set_tenant("acme", plan="pro")
        self.assertRegex(self.refusal_of_config(without), '"basic".*"acme".*2025-05')
        for old, new in [('"49"', '"49.001"'), ('"49"', '"-1"'), ('"500.00"', '"0.0000001"')]:
            self.assertRegex(self.refusal_of_config(BUSINESS.replace(old, new)), r"allot.toml:\d+")

    def test_a_token_sees_only_its_own_tenants(self) -> None:
        for tenant in ("acme", "globex"):
            self.admin.set_tenant(tenant, plan="pro")
            self.http("PUT", f"/v1/limits/requests/{tenant}", {"rate": "7/s", "burst": 9})
        for method, path, body in [
                ("GET", "/v1/tenants/globex", None), ("PUT", "/v1/tenants/globex", {}),
                ("POST", "/v1/tenants", {"tenants": [{"tenant": "globex"}]}),
                *(("POST", f"/v1/tenants/globex/{action}", {}) for action in ("suspend", "resume", "end")),
                ("POST", "/v1/tenants/globex/credits", {"amount": "1", "key": "k"}),
                *((method, "/v1/limits/spend/globex", None) for method in ("GET", "DELETE")),
                ("PUT", "/v1/limits/spend/globex", {"limit": 1}), ("PUT", "/v1/limits/spend", {"limit": 1}),
                ("POST", "/v1/limits", {"limits": [{"quota": "spend/globex", "limit": 1}]})]:
            self.http(method, path, body, token="reseller", code=403)
        listed = self.http("GET", "/v1/tenants?limit=1", token="reseller")
        self.assertEqual(([row["tenant"] for row in listed["tenants"]], listed["next"]), (["acme"], None))
        rows = self.http("GET", "/v1/limits", token="reseller")["rows"]
        self.assertEqual([(row["quota"], row["rate"], row["limit"], row["actor"]) for row in rows],
                         [("requests/acme", "7/s", 9, "operator")])
        self.assertEqual(self.http("DELETE", "/v1/limits/requests/acme", token="reseller")["rate"], "100/s")

    def test_the_status_page_shows_plan_spending_and_credit(self) -> None:
        self.admin.set_tenant("<b>", plan="prepaid")
        self.admin.add_credit("<b>", "10", key="<i>")
        self.spend("<b>", "2.50")
        page = self.request("GET", "/status?tenant=%3Cb%3E")[1]
        for shown in ("prepaid", "model=large", "2.50", "7.50", "&lt;b&gt;", "&lt;i&gt;"):
            self.assertIn(shown, page)
        self.assertNotIn("<bdi><b>", page)


class Operating(WithBusiness):
    def test_a_budget_needs_no_meter(self) -> None:
        self.config = BUSINESS[:BUSINESS.index("meter = ")] + 'billing.budget = "spend/{tenant}"'
        self.write_config()
        self.restart_at(self.clock)
        self.assertEqual(self.ask("consume", "spend/acme", "1.50")["available"], 48_500_000)

    def test_overrides_need_no_room_in_the_table(self) -> None:
        self.http("POST", "/v1/limits", {"limits": [{"quota": f"tokens/t{number}", "limit": number}
                                                    for number in range(2 * self.max_quotas)]})
        self.assertEqual(self.client.query("tokens/t500").limit, 500)

    def test_the_openapi_file_has_just_the_routes_and_their_fields(self) -> None:
        api = json.loads((SOURCE / "docs/openapi-operate.json").read_text())
        described = set()
        for pattern, methods in api["paths"].items():
            for method in methods.keys() - {"parameters"}:
                described.add((method.upper(), re.sub(r"{\w+}", "{}", pattern)))
                if pattern.endswith("resend"):
                    continue
                self.admin.set_tenant("acme", plan="pro")
                operation = methods[method]
                body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
                path = re.sub(r"{\w+}", "tokens/acme" if "limits" in pattern else "acme", pattern)
                reply = self.http(method.upper(), path, body.get("example", {} if method[0] == "p" else None))
                schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
                schema = api["components"]["schemas"].get(schema.get("$ref", "").split("/")[-1], schema)
                self.assertLessEqual(set(schema.get("required", [])), reply.keys(), pattern)
                self.assertLessEqual(reply.keys(), schema["properties"].keys(), pattern)
        source = "".join(file.read_text() for folder in ("tenants", "webhooks")
                         for file in (SOURCE / "daemon" / folder).glob("*.cpp"))
        routed = re.findall(r'"([A-Z]+)",\s+"(/v1/.*?)"', source.replace("{*}", "{}"))
        self.assertEqual(described, set(routed))


class ManyTenants(WithBusiness):
    max_quotas = 30_000

    def test_one_request_changes_ten_thousand(self) -> None:
        self.reload(BUSINESS + '[ledger]\nfile_size = "64KiB"\n')
        names = [f"t{number:05}" for number in range(10_000)]
        batch = {"tenants": [{"tenant": name, "plan": "pro"} for name in names]}
        self.assertEqual(self.http("POST", "/v1/tenants", batch)["changed"], 10_000)
        self.assertEqual(self.http("POST", "/v1/tenants", batch)["changed"], 0)
        self.http("POST", "/v1/limits", {"limits": [{"quota": f"spend/{name}", "limit": "7.00"}
                                                    for name in names]})
        self.daemon.kill()
        self.restart_at("2025-06-11 00:00:00")
        self.assertEqual([row["tenant"] for row in self.admin.tenants()], names)
        self.assertEqual(len(list(self.admin.limits("spend"))), 10_000)
        self.assertEqual(self.client.query("spend/t09999").limit, 7_000_000)
        self.ask("ledger", "verify", "--data-dir", self.folder / "data")

    def test_a_reload_during_a_batch_leaves_no_tenant_on_a_plan_that_has_gone(self) -> None:
        config = BUSINESS
        for delay in (0.01, 0.03, 0.06, 0.1, 0.2):
            plan = f"plan-{delay}"
            with_plan = config + f'[[plan]]\nname = "{plan}"\n'
            self.reload(with_plan)
            self.config = config
            self.write_config()
            # A backdated change is first held against the invoices, which gives the reload time.
            batch = [{"tenant": f"{plan}-{each}", "plan": plan, "from": "2025-01-01"} for each in range(5000)]
            with ThreadPoolExecutor(1) as pool:
                setting = pool.submit(self.admin.set_tenants, batch)
                time.sleep(delay)
                is_removed = self.start("allot", "reload", stdout=DEVNULL, stderr=DEVNULL).wait() == 0
            on_plan = sum(row["plan"] == plan for row in self.admin.tenants())
            self.assertEqual(on_plan, 0 if is_removed else 5000)
            if is_removed:
                self.assertIn(f"there is no plan \"{plan}\"", str(setting.exception()))
            else:
                config = with_plan
