"""allot.litellm in the real LiteLLM proxy, called with the openai client. Each test is a team of its own."""

import http.client
import json
import signal
import time
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timezone
from decimal import Decimal
from typing import Any

import openai

import allot
from litellm_proxy import Proxy
from rig import PATIENCE, eventually

BRIEF = " word more word more word"
IMAGE = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]


def cost(input_tokens: int, output_tokens: int) -> int:
    """On the large model, in millionths of a dollar."""
    return 10 * input_tokens + 100 * output_tokens


class Hook(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        cls.proxy = Proxy()
        cls.addClassCleanup(cls.proxy.doCleanups)
        cls.proxy.setUp()
        cls.model = cls.proxy.model
        cls.admin = allot.Admin(cls.proxy.socket)

    def setUp(self) -> None:
        self.team = self.id().rpartition(".test_")[2]
        self.budget = f"spend/{self.team}"
        self.openai = self.enterContext(openai.OpenAI(
            base_url=f"http://127.0.0.1:{self.proxy.port}/v1", api_key=f"sk-{self.team}", max_retries=0,
            timeout=PATIENCE, http_client=openai.DefaultHttpxClient(trust_env=False)))
        self.enterContext(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "deprecated$")  # The client says so of text completions.
        self.model.requests.clear()
        self.model.go.clear()
        self.addCleanup(self.model.go.set)

    def tearDown(self) -> None:
        self.assertEqual(self.proxy.strays(), [])

    def chat(self, prompt: Any, model: str = "large", **options: Any) -> Any:
        return self.openai.chat.completions.create(
            model=model, messages=[{"role": "user", "content": prompt}], **options)

    def refusal(self, prompt: Any, **options: Any) -> openai.APIStatusError:
        with self.assertRaises(openai.APIStatusError) as refused:
            self.chat(prompt, **options)
        return refused.exception

    def paused_stream(self, prompt: str) -> Any:
        stream = self.enterContext(self.chat(prompt, max_tokens=50, stream=True))
        text = "".join(next(stream).choices[0].delta.content for _ in range(3))
        self.assertEqual(text, " word more word")
        return stream

    def hang_up(self, prompt: str, **options: Any) -> None:
        """Makes a call, and leaves as soon as the model has it."""
        body = {"model": "large", "messages": [{"role": "user", "content": prompt}], **options}
        self.model.requests.clear()
        with closing(http.client.HTTPConnection("127.0.0.1", self.proxy.port)) as connection:
            connection.request("POST", "/v1/chat/completions", json.dumps(body),
                               {"Authorization": f"Bearer sk-{self.team}"})
            eventually(lambda: self.model.requests)

    def usage(self) -> allot.Usage:
        return self.proxy.client.query(self.budget)

    def assert_spent(self, amount: int) -> None:
        eventually(lambda: self.usage().reserved == 0)
        self.assertEqual(self.usage().committed, amount)

    def assert_invoiced(self, input_tokens: int, output_tokens: int) -> None:
        def invoice() -> Any:
            return self.admin.invoice(self.team, f"{datetime.now(timezone.utc):%Y-%m}")

        def quantities() -> dict[str, Decimal]:
            return {line["meter"]: Decimal(line["quantity"]) for line in invoice()["lines"]}

        self.assert_spent(cost(input_tokens, output_tokens))
        eventually(lambda: sum(quantities().values()) >= input_tokens + output_tokens)
        self.assertEqual(quantities(), {"input_tokens": input_tokens, "output_tokens": output_tokens})
        dollars = Decimal(cost(input_tokens, output_tokens)) / 10**6
        self.assertAlmostEqual(Decimal(invoice()["total"]), dollars, delta=Decimal("0.01"))

    def test_fifty_calls_at_once_on_a_budget_for_ten(self) -> None:
        def call(number: int) -> Any:
            try:
                if number % 2:
                    return self.chat("pause", max_tokens=100, n=2).usage
                return list(self.chat("pause", max_tokens=100, n=2, stream=True,
                                      stream_options={"include_usage": True}))[-1].usage
            except openai.RateLimitError as refusal:
                refusals.append(refusal.response.headers)

        refusals: list[Any] = []
        estimate = cost(len('[{"role": "user", "content": "pause"}]') + 1024, 200)
        self.admin.set_limit(self.budget, 10 * estimate)
        with ThreadPoolExecutor(50) as pool:
            calls = pool.map(call, range(50))
            eventually(lambda: len(refusals) + len(self.model.requests) == 50)
            self.assertEqual((len(refusals), self.usage().reserved), (40, 10 * estimate))
            self.model.go.set()
            used = [usage for usage in calls if usage]
        self.assertEqual([usage.completion_tokens for usage in used], [200] * 10)
        self.assert_invoiced(sum(usage.prompt_tokens for usage in used), 2000)
        for headers in refusals:
            self.assertEqual(headers["ratelimit-policy"], f'"default";q={10 * estimate}')
            self.assertEqual(headers["x-ratelimit-remaining"], "0")
            self.assertGreaterEqual(int(headers["retry-after"]), 1)

    def test_the_estimate_covers_the_worst_case(self) -> None:
        chat, text = self.openai.chat.completions.create, self.openai.completions.create
        messages = [{"role": "user", "content": "pause " + "\U0001F9EE" * 2000}]
        for create, options, output_tokens in [
                (chat, {"messages": messages}, 4096),
                (chat, {"messages": messages, "n": 3, "max_completion_tokens": 700}, 2100),
                (chat, {"messages": messages, "max_tokens": 1, "max_completion_tokens": 700}, 700),
                (text, {"prompt": ["pause", "b", "c"], "n": 2, "max_tokens": 500}, 3000)]:
            with self.subTest(output_tokens), ThreadPoolExecutor(1) as pool:
                self.model.go.clear()
                before = self.usage().committed
                answer = pool.submit(create, model="large", **options)
                eventually(lambda: self.usage().reserved or answer.done())
                reserved = self.usage().reserved
                self.model.go.set()
                usage = answer.result().usage
                self.assertEqual(usage.completion_tokens, output_tokens)
                self.assert_spent(before + cost(usage.prompt_tokens, output_tokens))
                self.assertLessEqual(cost(usage.prompt_tokens, output_tokens), reserved)

    def test_an_image_reserves_the_whole_context(self) -> None:
        self.admin.set_limit(self.budget, cost(20_000, 5) - 1)
        refusal = self.refusal(IMAGE, max_tokens=5)
        self.assertEqual(refusal.status_code, 429)
        self.assertNotIn("retry-after", refusal.response.headers)
        # The budget refused, though the quota of calls has fewer units left.
        self.assertEqual(refusal.response.headers["x-ratelimit-remaining"], str(cost(20_000, 5) - 1))
        self.admin.set_limit(self.budget, cost(20_000, 5))
        self.assert_spent(cost(self.chat(IMAGE, max_tokens=5).usage.prompt_tokens, 5))

    def test_a_stream_pays_true_usage_though_it_asked_for_none(self) -> None:
        for options in [{}, {"stream_options": {"include_usage": False}}]:
            stream = self.chat("brief and true", stream=True, **options)
            chunks = list(stream)
            self.assertEqual(stream.response.headers["x-ratelimit-limit"], "100")
            self.assertEqual("".join(chunk.choices[0].delta.content or "" for chunk in chunks), BRIEF)
            self.assertEqual(chunks[-1].choices[0].finish_reason, "stop")
            self.assertFalse(any(chunk.usage for chunk in chunks))
        with self.chat("brief and true", stream=True) as stream:
            next(chunk for chunk in stream if chunk.choices[0].finish_reason)
        chunks = list(self.openai.completions.create(model="large", prompt="brief and true", stream=True))
        self.assertEqual("".join(chunk.choices[0].text or "" for chunk in chunks), BRIEF)
        self.assert_invoiced(4 * 14, 4 * 5)

    def test_each_model_has_its_price_and_embeddings_pay_for_input(self) -> None:
        self.chat("brief", model="small")
        self.assert_spent(5 * 1 + 5 * 2)
        raw = self.openai.embeddings.with_raw_response.create(model="large", input=["one", "three"])
        self.assertEqual(raw.headers["x-ratelimit-remaining"], "99")
        self.assert_spent(15 + cost(8, 0))

    def test_slow_calls_outlive_the_ttl(self) -> None:
        stream = self.paused_stream("pause")
        with ThreadPoolExecutor(1) as pool:
            whole = pool.submit(self.chat, "pause", max_tokens=50)
            eventually(lambda: len(self.model.requests) == 2)
            held = self.usage().reserved
            time.sleep(3)
            self.assertEqual((self.usage().committed, self.usage().reserved), (0, held))
            self.model.go.set()
            whole.result()
        list(stream)
        self.assert_invoiced(10, 100)

    def test_a_caller_who_hangs_up_pays_for_what_was_made(self) -> None:
        self.paused_stream("pause for me").close()
        self.assert_invoiced(3, 3)
        self.hang_up("pause", max_tokens=7)
        self.model.go.set()
        self.assert_invoiced(3 + 5, 3 + 7)

    def test_a_caller_who_hangs_up_before_the_first_token_pays_for_the_prompt(self) -> None:
        self.hang_up("think for me", stream=True, max_tokens=5)
        self.model.go.set()
        eventually(lambda: self.usage().reserved == 0)
        # How much LiteLLM reads before it sees that the caller has gone is a race.
        self.assertIn(self.usage().committed, [*(cost(3, read) for read in range(6)), cost(12, 5)])

    def test_a_worker_that_freezes_in_mid_stream_pays_for_its_progress(self) -> None:
        stream = self.paused_stream("pause for me")
        self.proxy.process.send_signal(signal.SIGSTOP)
        try:
            self.assert_invoiced(3, 3)
        finally:
            self.proxy.process.send_signal(signal.SIGCONT)
        self.model.go.set()
        list(stream)
        self.assert_invoiced(12, 50)

    def test_an_answer_with_no_usage_is_counted(self) -> None:
        self.chat("brief and silent")
        self.assert_invoiced(3, 5)

    def test_output_that_the_usage_leaves_out_is_counted(self) -> None:
        self.chat("brief partial")
        self.assert_invoiced(13, 5)

    def test_a_failure_costs_only_what_was_streamed(self) -> None:
        for stream in (False, True):
            self.assertEqual(self.refusal("fail", stream=stream).status_code, 500)
            self.assert_spent(0)
        stream = self.paused_stream("pause and break")
        self.model.go.set()
        with self.assertRaises(openai.APIError):
            list(stream)
        self.assert_invoiced(3, 3)

    def test_the_key_alone_says_who_pays(self) -> None:
        other = {"team_id": "other", "user_api_key_team_id": "other", "allot_call_id": "1"}
        stream = self.chat("pause", max_tokens=9, stream=True, extra_headers={"x-litellm-call-id": "1"})
        self.chat("brief", user="other", metadata=other, extra_headers={"x-litellm-call-id": "1"})
        self.model.go.set()
        list(stream)
        self.assert_invoiced(10, 14)
        self.assertNotIn("allot_call_id", str(self.model.requests[0]))
        self.proxy.assert_usage("spend/other", 0, 0)
        self.openai.api_key = "sk-other/*"
        self.chat("brief")
        self.proxy.assert_usage(allot.quota_name("spend", "other/*"), cost(5, 5), 0)
        self.openai.api_key = "sk-"
        self.assertEqual(self.refusal("brief", metadata=other).status_code, 403)

    def test_what_has_no_bound_or_price_never_reaches_the_model(self) -> None:
        for options in [{"model": "unpriced"}, {"model": "unknown"}, {"model": "small,large"},
                        {"max_tokens": -1}, {"max_tokens": 0}, {"n": "3"}, {"web_search_options": {}},
                        {"tools": [{"type": "web_search"}]}, {"extra_body": {"fallbacks": ["small"]}},
                        {"stream": True, "extra_body": {"complete_response": True}},
                        {"extra_body": {"extra_body": {"max_tokens": 9999}}}]:
            with self.subTest(options):
                self.assertEqual(self.refusal("brief", **options).status_code, 400)
        self.assertEqual(self.refusal(IMAGE, model="small").status_code, 400)
        with self.assertRaises(openai.PermissionDeniedError):
            self.openai.images.generate(model="large", prompt="brief")
        self.assertEqual(self.model.requests, [])
        self.assert_spent(0)

    def test_with_no_daemon_it_fails_closed_and_then_recovers(self) -> None:
        self.proxy.stop_daemon()
        try:
            self.assertEqual(self.refusal("brief").status_code, 503)
        finally:
            self.proxy.start_daemon()
        self.assertEqual(self.model.requests, [])
        self.chat("brief")
        self.assert_invoiced(5, 5)
