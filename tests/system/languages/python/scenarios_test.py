"""../scenarios.txt, in C++, C and Python, and over HTTP. go_test and node_test play it too."""

import json
import shlex
import urllib.parse
from typing import Any

import allot
from scenarios import LANGUAGES, WithScenarios


def used_in(word: str) -> Any:
    pairs = [pair.split("=") for pair in word.split(",")]
    return {meter: int(amount) for meter, amount in pairs} if "=" in word else int(word)


def call_in(words: list[str]) -> tuple[dict[str, Any], dict[str, str], dict[str, str]]:
    """What each quota is asked for, the dimensions, and the other options."""
    items = {word.split("@")[0]: used_in(word.split("@")[1]) for word in words if "@" in word}
    dimensions = dict(word[4:].split("=") for word in words if word.startswith("dim:"))
    return items, dimensions, dict(word.split(":") for word in words if ":" in word)


class Scenarios(WithScenarios):
    def setUp(self) -> None:
        super().setUp()
        self.holds: dict[str, Any] = {}

    def compiled(self, *compiler: str) -> list[str]:
        flags = shlex.split(self.output_of("pkg-config", "--cflags", "--libs", "allot"))
        self.output_of(*compiler, "-Wall", "-Werror", "-o", "driver", *flags)
        return [str(self.folder / "driver")]

    def in_python(self, line: str) -> str:
        verb, *words = line.split()
        items, dimensions, given = call_in(words)
        options = {"key": given.get("key"), "ttl": int(given.get("ttl", 30_000)) / 1000,
                   "wait": int(given.get("wait", 0)) / 1000, "dimensions": dimensions or None}
        try:
            if verb == "query":
                usage = self.client.query(words[0])
                return f"ok {usage.limit} {usage.committed} {usage.reserved} {usage.available}"
            if verb == "consume":
                granted = self.client.consume(*items.popitem(), **options)
            elif verb == "reserve":
                granted = self.holds[words[0]] = self.client.reserve(items, **options)
            else:
                amounts = [int(words[1]) / 1000] if verb == "extend" else map(used_in, words[1:])
                getattr(self.holds[words[0]], verb)(*amounts)
                return "ok"
        except allot.Exhausted as error:
            return f"exhausted {error.quota} {error.available}"
        except allot.Error as error:
            return error.status
        return f"ok {granted.available} {granted.replayed:d}"

    def request_for(self, verb: str, words: list[str]) -> tuple[str, str, Any]:
        items, dimensions, given = call_in(words)
        demands = [{"quota": quota, "amount": used} if isinstance(used, int)
                   else {"quota": quota, "usage": used, "dimensions": dimensions}
                   for quota, used in items.items()]
        times = {f"{name}_ms": int(given[name]) for name in ("ttl", "wait") if name in given}
        if verb == "query":
            return "GET", f"/v1/quotas/{urllib.parse.quote(words[0])}", None
        if verb == "consume":
            return "POST", "/v1/consume", demands[0]
        if verb == "reserve":
            return "POST", "/v1/reservations", {"quotas": demands} | times
        used = [used_in(word) for word in words[1:]]
        body = {"usage": used.pop(0)} if used and isinstance(used[0], dict) else {}
        if used:
            body |= {"ttl_ms": used[0]} if verb == "extend" else {"amounts": used}
        return "POST", f"/v1/reservations/{self.holds[words[0]]}/{verb}", body

    def over_http(self, line: str) -> str:
        verb, *words = line.split()
        key = call_in(words)[2].get("key")
        headers = {"Idempotency-Key": key} if key else {}
        reply = json.loads(self.request(*self.request_for(verb, words), headers=headers)[1])
        shown = {"exhausted": ["quota", "available"],
                 "ok": ["limit", "committed", "reserved", "available"] if verb == "query" else []}
        if "replayed" in reply:
            self.holds[words[0]] = reply.get("id")
            return f"ok {reply['available']} {reply['replayed']:d}"
        return " ".join([reply["status"], *(str(reply[name]) for name in shown.get(reply["status"], []))])

    def test_cpp(self) -> None:
        self.play_with(self.compiled("c++", "-std=c++20", str(LANGUAGES / "cpp/driver.cpp")))

    def test_c(self) -> None:
        self.play_with(self.compiled("cc", "-std=c11", str(LANGUAGES / "c/driver.c")))

    def test_python(self) -> None:
        self.play(self.in_python)

    def test_http(self) -> None:
        self.play(self.over_http)
