"""The rate-limit headers, and the gate's answers to a proxy."""

import contextlib
import http.client
from concurrent.futures import ThreadPoolExecutor

from business import WithBusiness
from rig import eventually

NAMES = ["X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "RateLimit", "RateLimit-Policy"]
SECONDS_TO_JULY = (20 * 24 + 12) * 3600


class Headers(WithBusiness):
    def assert_headers(self, path: str, body: object, code: int, limit: int, left: int, **more: str) -> None:
        response = self.request("POST", path, body, headers={"Allot-Quota": "tokens/gate"} | more)[0]
        reset = response.headers["X-RateLimit-Reset"]
        self.assertEqual(response.status, code)
        self.assertAlmostEqual(int(reset), SECONDS_TO_JULY, delta=120)
        self.assertEqual([response.headers[name] for name in NAMES], [
            str(limit), str(left), reset, f'"default";r={left};t={reset}', f'"default";q={limit}'])

    def test_grants_and_refusals_tell_of_the_level_that_has_the_least_left(self) -> None:
        self.admin.set_limit("tokens/b", 50)
        both = {"quotas": [{"quota": "tokens/a", "amount": 900}, {"quota": "tokens/b", "amount": 10}]}
        self.assert_headers("/v1/reservations", both, 200, 50, 40)
        self.assert_headers("/v1/consume", {"quota": "tokens/a", "amount": 70}, 200, 1000, 30)
        self.assert_headers("/v1/reservations", both, 429, 1000, 30)
        self.assert_headers("/v1/gate", None, 200, 1000, 1, **{"Allot-Amount": "999"})
        self.assert_headers("/v1/gate", None, 403, 1000, 1, **{"Allot-Amount": "2"})

    def test_a_refusal_tells_of_the_name_that_refused_though_another_has_less_left(self) -> None:
        self.admin.set_limit("tokens/ab", 5)
        self.assert_headers("/v1/consume", {"quota": "tokens/a", "amount": 700}, 200, 1000, 300)
        both = {"quotas": [{"quota": "tokens/ab", "amount": 1}, {"quota": "tokens/a", "amount": 400}]}
        self.assert_headers("/v1/reservations", both, 429, 1000, 300)

    def test_a_quota_that_never_resets_has_no_time(self) -> None:
        self.admin.set_tenant("acme", plan="basic")
        headers = self.request("POST", "/v1/consume", {"quota": "seats/acme", "amount": 1})[0].headers
        self.assertEqual([headers[name] for name in NAMES], ["3", "2", "0", '"default";r=2', '"default";q=3'])

    def test_the_gate_sends_a_body_only_to_a_caller_that_will_read_it(self) -> None:
        def body_of(amount: int, **headers: str) -> str:
            return self.request("POST", "/v1/gate",
                                headers={"Allot-Quota": "tokens/a", "Allot-Amount": str(amount)} | headers)[1]
        self.assertEqual(body_of(1), "")
        self.assertIn('"available":998', body_of(1, Accept="*/*"))
        self.assertIn('"exhausted"', body_of(999))
        self.assertEqual(body_of(999, Prefer="return=minimal"), "")

    def test_a_crowd_gets_just_the_limit_and_each_grant_outlasts_a_kill(self) -> None:
        def consume(_: int) -> int:
            return self.request("POST", "/v1/consume", {"quota": "tokens/a", "amount": 10})[0].status
        with ThreadPoolExecutor(40) as pool:
            self.assertCountEqual(pool.map(consume, range(130)), [200] * 100 + [429] * 30)
        self.daemon.kill()
        self.daemon.wait()
        verified = self.ask("ledger", "verify", "--data-dir", self.folder / "data")
        self.assertEqual(verified["quotas"]["tokens/a"]["committed"], 1000)
        self.assertNotIn("no room", (self.folder / "allotd.log").read_text())

    def test_a_stop_does_not_wait_for_requests_that_the_daemon_has_made_of_itself(self) -> None:
        self.client.consume("tokens/a", 1000)
        address = self.ask("status")["http"].removeprefix("http://")

        def free_for_ever() -> None:
            with contextlib.closing(http.client.HTTPConnection(address)) as connection:
                while True:
                    connection.request("POST", "/v1/free", '{"quota": "tokens/a", "amount": 1}',
                                       {"Authorization": "Bearer operator"})
                    connection.getresponse().read()
        with ThreadPoolExecutor(4) as pool:
            for _ in range(4):
                pool.submit(free_for_ever)
            eventually(lambda: self.client.query("tokens/a").committed < 980)
            self.daemon.terminate()
            self.assertEqual(self.daemon.wait(20), 0)  # such a request waits for 30 s
