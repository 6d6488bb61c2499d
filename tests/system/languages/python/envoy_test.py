"""allot-envoy, through a client generated from Envoy's own protocol files, and behind a real Envoy."""

import http.client
import http.server
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import envoy
import grpc
from envoy.extensions.common.ratelimit.v3.ratelimit_pb2 import RateLimitDescriptor
from envoy.service.ratelimit.v3.rls_pb2 import RateLimitRequest, RateLimitResponse
from envoy.service.ratelimit.v3.rls_pb2_grpc import RateLimitServiceStub
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from rig import PATIENCE, SOURCE, WithDaemon, eventually

OK, OVER = RateLimitResponse.OK, RateLimitResponse.OVER_LIMIT
SERVING, NOT_SERVING = HealthCheckResponse.SERVING, HealthCheckResponse.NOT_SERVING
SERVICE = "envoy.service.ratelimit.v3.RateLimitService"
PAGE = (SOURCE / "docs/guides/envoy.md").read_text()
RULE = '[[descriptor]]\ndomain = "edge"\nkeys = ["tenant"]\nquota = "requests/{tenant}"\n'


def blocks(language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


def descriptor(hits: int | None = None, **entries: str) -> Any:
    return RateLimitDescriptor(entries=[{"key": key, "value": value} for key, value in entries.items()],
                               hits_addend=None if hits is None else {"value": hits})


def figures(response: Any) -> list[tuple[int, int, int]]:
    return [(each.code, each.current_limit.requests_per_unit, each.limit_remaining)
            for each in response.statuses]


def headers(response: Any) -> dict[str, str]:
    return {header.key: header.value for header in response.response_headers_to_add}


class WithService(WithDaemon):
    def start_service(self, config: str) -> None:
        (self.folder / "envoy.toml").write_text(config)
        self.service = self.start("allot-envoy", "--config", "envoy.toml", stderr=subprocess.PIPE)
        line = self.service.stderr.readline()
        self.assertIn("listening on", line)
        self.address = line.split()[-1]
        self.channel = self.enterContext(grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)]))

    def health(self, service: str = "") -> int:
        return HealthStub(self.channel).Check(HealthCheckRequest(service=service), timeout=PATIENCE).status

    def kill_daemon(self) -> None:
        self.daemon.kill()
        self.daemon.wait()


class Protocol(WithService):
    config = """quota = [{name = "tenants/*", limit = 10}, {name = "models/*/*", limit = 3, window = "year"},
                         {name = "slow", rate = "2/h"}, {name = "ample", limit = "1T"},
                         {name = "pool", limit = 4}, {name = "pool/*", limit = 3},
                         {name = "spend/*", kind = "budget", limit = "1.00"}]
                meter = [{name = "calls"}]
                billing = {budget = "spend/{tenant}"}"""
    rules = """descriptor = [
        {domain = "edge", keys = ["tenant"], quota = "tenants/{tenant}"},
        {domain = "edge", keys = ["model", "tenant"], quota = "models/{tenant}/{model}", unit = "year"},
        {domain = "edge", keys = ["name"], quota = "{name}"},
        {domain = "edge", keys = ["payer"], quota = "spend/{payer}"},
        {domain = "edge", keys = ["member"], quota = "pool/{member}"}]"""

    def setUp(self) -> None:
        super().setUp()
        self.start_service('listen = "127.0.0.1:0"\n' + self.rules)

    def call(self, *descriptors: Any, hits: int = 0, domain: str = "edge") -> Any:
        request = RateLimitRequest(domain=domain, descriptors=descriptors, hits_addend=hits)
        return RateLimitServiceStub(self.channel).ShouldRateLimit(request, timeout=PATIENCE)

    def assert_fails(self, code: Any, *descriptors: Any, **options: Any) -> None:
        with self.assertRaises(grpc.RpcError) as caught:
            self.call(*descriptors, **options)
        self.assertEqual(caught.exception.code(), code)

    def test_each_descriptor_has_its_figures_and_the_headers_have_the_tightest(self) -> None:
        answer = self.call(descriptor(tenant="a"), descriptor(name="slow"), descriptor(model="m", tenant="a"))
        self.assertEqual((answer.overall_code, figures(answer)), (OK, [(OK, 10, 9), (OK, 2, 1), (OK, 3, 2)]))
        never, rate, window = answer.statuses
        self.assertFalse(never.HasField("duration_until_reset"))
        self.assertEqual(window.current_limit.unit, RateLimitResponse.RateLimit.YEAR)
        self.assertTrue(0 < window.duration_until_reset.seconds <= 366 * 86400)
        reset = rate.duration_until_reset.seconds
        self.assertAlmostEqual(reset, 1800, delta=PATIENCE)
        self.assertEqual(headers(answer), {
            "x-ratelimit-limit": "2", "x-ratelimit-remaining": "1", "x-ratelimit-reset": str(reset),
            "ratelimit": f'"default";r=1;t={reset}', "ratelimit-policy": '"default";q=2'})
        self.assert_usage("models/a/m", 1, 0)

    def test_a_refusals_headers_are_of_the_name_that_refused_though_another_has_less_left(self) -> None:
        self.call(descriptor(4, tenant="a"))
        answer = self.call(descriptor(name="slow"), descriptor(7, tenant="a"))
        self.assertEqual((answer.overall_code, figures(answer)), (OVER, [(OK, 2, 2), (OVER, 10, 6)]))
        self.assertEqual([headers(answer)[name] for name in ("ratelimit", "ratelimit-policy")],
                         ['"default";r=6', '"default";q=10'])

    def test_only_the_headers_can_show_more_than_32_bits(self) -> None:
        answer = self.call(descriptor(2**33, name="ample"))
        self.assertEqual(figures(answer), [(OK, 2**32 - 1, 2**32 - 1)])
        self.assertEqual(headers(answer)["ratelimit"], f'"default";r={10**12 - 2**33}')
        self.assertEqual(headers(answer)["x-ratelimit-reset"], "0")

    def test_a_descriptors_hits_win_over_the_requests(self) -> None:
        answer = self.call(descriptor(tenant="a"), descriptor(7, tenant="b"), descriptor(0, tenant="c"),
                           hits=4)
        self.assertEqual(figures(answer), [(OK, 10, 6), (OK, 10, 3), (OK, 10, 10)])
        for tenant, spent in ("a", 4), ("b", 7), ("c", 0):
            self.assert_usage(f"tenants/{tenant}", spent, 0)

    def test_zero_hits_ask_whether_anything_is_left(self) -> None:
        self.call(descriptor(9, tenant="a"))
        self.assertEqual(figures(self.call(descriptor(0, tenant="a"))), [(OK, 10, 1)])
        self.assertEqual(self.call(descriptor(0, tenant="a"), descriptor(tenant="a")).overall_code, OK)
        answer = self.call(descriptor(tenant="b"), descriptor(0, tenant="a"))
        self.assertEqual((answer.overall_code, figures(answer)), (OVER, [(OK, 10, 10), (OVER, 10, 0)]))

    def test_a_refund_is_not_charged(self) -> None:
        refund = descriptor(5, tenant="a")
        refund.MergeFromString(b"\x20\x01")  # is_negative_hits, which is newer than these protocol files
        self.assertEqual(self.call(refund).overall_code, OK)
        self.assert_usage("tenants/a", 0, 0)

    def test_a_refusal_takes_nothing_and_marks_each_that_is_over(self) -> None:
        self.call(descriptor(2, name="slow"), descriptor(9, tenant="b"))
        answer = self.call(descriptor(tenant="a"), descriptor(name="slow"), descriptor(2, tenant="b"))
        self.assertEqual((answer.overall_code, answer.raw_body), (OVER, b"exhausted\n"))
        self.assertEqual(figures(answer), [(OK, 10, 10), (OVER, 2, 0), (OVER, 10, 1)])
        self.assert_usage("tenants/a", 0, 0)
        wait = headers(self.call(descriptor(name="slow")))["retry-after"]
        self.assertAlmostEqual(int(wait), 1800, delta=PATIENCE)

    def test_descriptors_that_share_a_level_must_fit_it_together(self) -> None:
        self.call(descriptor(tenant="a"), descriptor(member="c"))
        for pair in ([descriptor(5, tenant="a")] * 2, [descriptor(2, member="a"), descriptor(2, member="b")]):
            answer = self.call(*pair)
            self.assertEqual([answer.overall_code, *(each.code for each in answer.statuses)], [OVER] * 3)
        self.assert_usage("tenants/a", 1, 0)
        self.assert_usage("pool", 1, 0)

    def test_more_descriptors_than_one_reserve_holds_are_still_all_or_none(self) -> None:
        many = [descriptor(tenant=str(index)) for index in range(63)]
        self.assertEqual(figures(self.call(*many, descriptor(10, tenant="z"))),
                         [(OK, 10, 9)] * 63 + [(OK, 10, 0)])
        self.assertEqual(figures(self.call(*many, descriptor(tenant="z"))),
                         [(OK, 10, 9)] * 63 + [(OVER, 10, 0)])
        for index in range(63):
            self.assert_usage(f"tenants/{index}", 1, 0)
        self.assert_fails(grpc.StatusCode.INVALID_ARGUMENT, *many, *many[:2])

    def test_calls_at_once_never_oversell(self) -> None:
        with ThreadPoolExecutor(16) as pool:
            answers = list(pool.map(
                lambda _: self.call(descriptor(name="ample"), descriptor(tenant="a")), range(600)))
        self.assertEqual([answer.overall_code for answer in answers].count(OK), 10)
        self.assert_usage("tenants/a", 10, 0)
        self.assert_usage("ample", 10, 0)

    def test_an_unknown_descriptor_is_ok_and_has_no_limit(self) -> None:
        answer = self.call(descriptor(other="a"), descriptor(tenant="a", model="m"), descriptor(),
                           descriptor(tenant="a"))
        self.assertEqual([each.code for each in answer.statuses], [OK] * 4)
        self.assertEqual([each.HasField("current_limit") for each in answer.statuses], [False] * 3 + [True])
        answer = self.call(descriptor(tenant="a"), domain="other")
        self.assertEqual((answer.overall_code, figures(answer), headers(answer)), (OK, [(OK, 0, 0)], {}))
        self.assert_usage("tenants/a", 1, 0)
        self.assert_fails(grpc.StatusCode.INVALID_ARGUMENT)
        self.assert_fails(grpc.StatusCode.INVALID_ARGUMENT, descriptor(tenant="a"), domain="")

    def test_what_waiting_cannot_cure_is_over_the_limit_with_no_retry_after(self) -> None:
        self.ask("tenant", "set", "late")
        self.ask("tenant", "suspend", "late")
        for status, refused in [("never_fits", descriptor(11, tenant="b")),
                                ("never_fits", descriptor(2**64 - 1, tenant="b")),
                                ("unknown_quota", descriptor(name="missing")),
                                ("invalid", descriptor(tenant="x" * 100_000)),
                                ("forbidden", descriptor(payer="late"))]:
            with self.subTest(status):
                answer = self.call(descriptor(tenant="a"), refused)
                self.assertEqual((answer.overall_code, answer.raw_body.decode()), (OVER, status + "\n"))
                self.assertEqual([each.code for each in answer.statuses], [OK, OVER])
                self.assertNotIn("retry-after", headers(answer))
        self.assert_usage("tenants/a", 0, 0)

    def test_a_value_stays_one_part_of_the_name(self) -> None:
        for value, part in [("a/b", "a%2Fb"), ("a%2Fb", "a%252Fb"), ("*", "%2A"), ("", "%"),
                            ("a\r\n\0", "a%0D%0A%00"), ("{tenant}", "{tenant}"), ("Müller", "Müller")]:
            self.assertEqual(figures(self.call(descriptor(tenant=value))), [(OK, 10, 9)])
            self.assert_usage(f"tenants/{part}", 1, 0)
        self.assertEqual(self.call(descriptor(name="tenants/a")).raw_body, b"unknown_quota\n")

    def test_memory_stays_bounded_however_many_names_pass(self) -> None:
        def resident_kib_after(calls: range) -> int:
            for call in calls:
                self.call(*(descriptor(tenant=f"{call}-{index}".ljust(300)) for index in range(64)))
            return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.service.pid}/status").read_text())[0])
        self.start_service('listen = "127.0.0.1:0"\nthreads = 1\n' + self.rules)
        warm = resident_kib_after(range(300))
        self.assertLess(resident_kib_after(range(300, 900)) - warm, 8192)  # these handles would take 28 MiB

    def test_a_dead_daemon_is_an_error_until_the_next_one_is_up(self) -> None:
        watch = HealthStub(self.channel).Watch(HealthCheckRequest(service=SERVICE), timeout=PATIENCE)
        self.addCleanup(watch.cancel)
        self.assertEqual(next(watch).status, SERVING)
        for left, end_daemon, loses_segment in (9, self.kill_daemon, False), (8, self.stop_daemon, True):
            self.assertEqual(figures(self.call(descriptor(tenant="a"))), [(OK, 10, left)])
            end_daemon()
            self.assert_fails(grpc.StatusCode.UNAVAILABLE, descriptor(tenant="a"))
            self.assert_fails(grpc.StatusCode.UNAVAILABLE, descriptor(tenant="a"), descriptor(tenant="new"))
            self.assertEqual((next(watch).status, self.health()), (NOT_SERVING, NOT_SERVING))
            for segment in self.segments.iterdir() if loses_segment else []:
                segment.unlink()
            self.start_daemon()
            self.assertEqual((next(watch).status, self.health()), (SERVING, SERVING))
        self.assertEqual(figures(self.call(descriptor(tenant="a"))), [(OK, 10, 7)])

    def test_a_frozen_daemon_is_not_serving(self) -> None:
        self.pause_daemon()
        eventually(lambda: self.health() == NOT_SERVING)
        self.assert_fails(grpc.StatusCode.UNAVAILABLE, descriptor(tenant="a"))
        self.daemon.send_signal(signal.SIGCONT)
        eventually(lambda: self.health() == SERVING)
        self.assertEqual(figures(self.call(descriptor(tenant="a"))), [(OK, 10, 9)])

    def test_it_may_start_before_the_daemon_and_on_a_unix_socket_with_no_headers(self) -> None:
        self.stop_daemon()
        self.start_service(f'listen = "unix:{self.folder}/grpc.sock"\nheaders = false\n{self.rules}')
        self.assertEqual(self.health(SERVICE), NOT_SERVING)
        self.assert_fails(grpc.StatusCode.UNAVAILABLE, descriptor(tenant="a"))
        self.start_daemon()
        eventually(lambda: self.health(SERVICE) == SERVING)
        self.assertEqual(headers(self.call(descriptor(2, name="slow"))), {})
        self.assertEqual(list(headers(self.call(descriptor(name="slow")))), ["retry-after"])

    def test_stopping_under_load_leaves_no_hold(self) -> None:
        def load() -> None:
            while True:
                self.call(descriptor(name="ample"), descriptor(name="ample"))
        with ThreadPoolExecutor(8) as pool:
            loads = [pool.submit(load) for _ in range(8)]
            eventually(lambda: self.client.query("ample").committed > 200)
            self.service.terminate()
            self.assertEqual(self.service.wait(PATIENCE), 0)
        self.assertTrue(all(isinstance(each.exception(), grpc.RpcError) for each in loads))
        usage = self.client.query("ample")
        self.assertEqual((usage.committed % 2, usage.reserved), (0, 0))

    def failure_of(self, config: str, *flags: str) -> tuple[int, str]:
        (self.folder / "bad.toml").write_text(config)
        process = self.start("allot-envoy", "--config", "bad.toml", *flags, stderr=subprocess.PIPE)
        message = process.communicate(timeout=PATIENCE)[1]
        return process.returncode, message

    def test_a_port_that_is_taken_is_not_shared(self) -> None:
        code, message = self.failure_of(f'listen = "{self.address}"\n{RULE}')
        self.assertEqual(code, 1)
        self.assertIn(f"cannot listen on {self.address}", message)

    def test_a_mistake_in_the_config_is_named_with_its_line(self) -> None:
        self.output_of("allot-envoy", "--check", "--config", SOURCE / "daemon/packaging/envoy.toml")
        for config, line, words in [
            ("", 1, "no [[descriptor]]"), ("\nlisten = ", 2, "parsing"),
            ('\nlisten = "8081"\n' + RULE, 2, "listen must be like"),
            ('listen = "127.0.0.1:70000"\n' + RULE, 1, "listen must be like"),
            ("threads = 0\n" + RULE, 1, "range 1 to 256"), ('headers = "no"\n' + RULE, 1, "true or false"),
            (RULE.replace("[[descriptor]]", "[descriptor]"), 1, "double brackets"),
            (RULE.replace("keys", "key"), 3, 'did you mean "keys"'),
            (RULE.replace('domain = "edge"', ""), 1, "needs domain"),
            (RULE.replace('["tenant"]', "[]"), 3, "keys must list"),
            (RULE.replace('"tenant"', '"tenant", "tenant"'), 4, "more than once"),
            (RULE.replace("{tenant}", "{user}"), 4, '"user" is not among its keys (tenant)'),
            (RULE.replace("{tenant}", "t-{tenant}"), 4, "whole part"),
            (RULE.replace("{tenant}", "*"), 4, "such as {tenant}"),
            (RULE.replace("{tenant}", ""), 4, "empty part"), (RULE + 'unit = "days"', 5, 'mean "day"'),
            (RULE + RULE, 5, "on line 1 has the same domain and keys"),
        ]:
            with self.subTest(words):
                code, message = self.failure_of(config, "--check")
                self.assertEqual(code, 2)
                self.assertIn(f"bad.toml:{line}: ", message)
                self.assertIn(words, message)


class Api(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.server.requests += 1
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


class BehindEnvoy(WithService):
    """The guide's three files, with only their ports changed."""
    config = blocks("toml")[0]

    def start_envoy(self, config: str) -> None:
        self.start_service(blocks("toml")[1].replace(":8081", ":0"))
        self.api = self.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Api))
        self.api.requests = 0
        threading.Thread(target=self.api.serve_forever, args=[0.01]).start()
        self.addCleanup(self.api.shutdown)
        ports = {"10000": 0, "8000": self.api.server_port, "8081": self.address.split(":")[1]}
        (self.folder / "envoy.yaml").write_text(
            re.sub(r"(?<=port_value: )\d+", lambda port: str(ports[port[0]]), config)
            + "admin: {address: {socket_address: {address: 127.0.0.1, port_value: 0}}}\n")
        admin = self.folder / "admin"
        # Both of PyPI's packages own envoy/__init__.py, so the one that would find the binary may be lost.
        proxy = self.start(Path(envoy.__file__).parent / "_bin/envoy", "--config-path", "envoy.yaml",
                           "--disable-hot-restart", "--concurrency", "1", "--log-level", "error",
                           "--admin-address-path", admin)
        eventually(lambda: proxy.poll() is not None or admin.exists() and admin.read_text())
        self.admin = admin.read_text()
        eventually(lambda: self.fetch(self.admin, "/ready")[0].status == 200)
        self.edge = self.fetch(self.admin, "/listeners")[1].split("::")[1].strip()

    def fetch(self, address: str, path: str, sent: Any = None) -> tuple[http.client.HTTPResponse, str]:
        connection = http.client.HTTPConnection(address, timeout=PATIENCE)
        self.addCleanup(connection.close)
        connection.request("GET", path, headers=sent or {})
        response = connection.getresponse()
        return response, response.read().decode()

    def get(self, tenant: str | bytes) -> http.client.HTTPResponse:
        return self.fetch(self.edge, "/", {"x-tenant": tenant})[0]

    def test_the_guide_limits_each_tenant_and_fails_closed(self) -> None:
        self.start_envoy(blocks("yaml")[0])
        first = self.get("acme")
        shown = re.findall(r"^([a-z-]+): (.*)", blocks("text")[0], re.M)
        self.assertEqual((first.status, len(shown)), (200, 5))
        self.assertEqual([(name, first.getheader(name)) for name, _ in shown], shown)

        self.ask("limit", "set", "requests/globex", "3/h")
        answers = [self.get("globex") for _ in range(5)]
        self.assertEqual([(each.status, each.getheader("x-ratelimit-remaining")) for each in answers],
                         [(200, "2"), (200, "1"), (200, "0"), (429, "0"), (429, "0")])
        self.assertAlmostEqual(int(answers[-1].getheader("retry-after")), 1200, delta=PATIENCE)
        for tenant in "globex/other", b"\xff", "":
            self.assertEqual(self.get(tenant).getheader("x-ratelimit-remaining"), "99", tenant)
        self.assertEqual(self.get("x" * 300).status, 429)
        self.assertEqual(self.fetch(self.edge, "/")[0].status, 401)

        self.kill_daemon()
        self.assertEqual(self.get("acme").status, 503)
        self.start_daemon()
        eventually(lambda: self.health() == SERVING)
        self.assertEqual((self.get("acme").status, self.get("globex").status), (200, 429))
        self.service.kill()
        self.service.wait()
        self.assertEqual(self.get("acme").status, 503)
        self.assertEqual(self.api.requests, 8)

    def test_envoys_health_check_follows_the_daemon(self) -> None:
        def has_health(flags: str) -> bool:
            return f"{self.address}::health_flags::{flags}" in self.fetch(self.admin, "/clusters")[1]
        self.start_envoy("".join(blocks("yaml")))
        eventually(lambda: has_health("healthy"))
        self.kill_daemon()
        eventually(lambda: has_health("/failed_active_hc"))
        self.start_daemon()
        eventually(lambda: has_health("healthy"))
