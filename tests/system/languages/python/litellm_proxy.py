"""The real LiteLLM proxy with the manual's hook, between a daemon and a stand-in model."""

import socket
import sys
import time

from rig import PATIENCE, WithDaemon
from servers import examples
from stand_in_model import StandInModel

# Virtual keys need PostgreSQL. This gives the hook the same object: the key sk-acme is of the team acme.
AUTHENTICATION = """
from litellm.proxy._types import UserAPIKeyAuth

async def authenticate(request, api_key):
    return UserAPIKeyAuth(api_key=api_key, team_id=api_key.removeprefix("sk-") or None)
"""
LOOPBACK_ONLY = """
import sys

def guard(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        with open("outside.log", "a") as log:
            print(host, file=log)
        raise PermissionError(host)

sys.addaudithook(guard)
from litellm_cli.main import proxy_server
proxy_server()
"""
CONFIG = """
model_list:
  - model_name: large
    litellm_params: &stand_in {{model: openai/stand-in, api_base: "{url}/v1", api_key: none}}
    model_info: {{max_input_tokens: 20000}}
  - {{model_name: small, litellm_params: {{<<: *stand_in, model: openai/another}}}}
  - {{model_name: unpriced, litellm_params: *stand_in}}
router_settings: {{num_retries: 0, disable_cooldowns: true}}
general_settings: {{custom_auth: keys.authenticate, master_key: sk-only-for-this-test-0123456789abcdef}}
litellm_settings:
  callbacks: [budgets.hook]
"""
OFFLINE = {f"LITELLM_{name}": "True" for name in (
    "LOCAL_MODEL_COST_MAP", "LOCAL_ANTHROPIC_BETA_HEADERS", "LOCAL_AUTOROUTER_PRESETS", "LOCAL_BLOG_POSTS",
    "LOCAL_POLICY_TEMPLATES", "TELEMETRY_DISABLED")} | {"HF_HUB_OFFLINE": "1", "LITELLM_MODE": "PRODUCTION"}


class Proxy(WithDaemon):
    """It takes so long to start that all the tests share one."""

    config = examples("toml")[1].replace("price = [", """price = [
        {meter = "input_tokens", where = {model = "small"}, version = "a", unit_price = "0.000001"},
        {meter = "output_tokens", where = {model = "small"}, version = "a", unit_price = "0.000002"},
        """).replace("quota = [", 'quota = [{name = "calls/*", kind = "concurrency", limit = 100},')

    def setUp(self) -> None:
        super().setUp()
        self.model = self.enterContext(StandInModel())
        hook = examples("python")[2].replace("()", '(per_call=["calls/{tenant}"], ttl=2)')
        (self.folder / "budgets.py").write_text(hook)
        (self.folder / "keys.py").write_text(AUTHENTICATION)
        (self.folder / "config.yaml").write_text(CONFIG.format(url=self.model.url))
        # What native code sends past the guard, it sends to the stand-in, which counts it as a stray.
        proxies = {"http_proxy": self.model.url, "https_proxy": self.model.url, "no_proxy": "127.0.0.1"}
        self.environment = OFFLINE | proxies | {"HOME": str(self.folder)} | {
            name: value for name, value in self.environment.items()
            if name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "ALLOT_SOCKET")}
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self.port = unused.getsockname()[1]
        with (self.folder / "proxy.log").open("w") as log:
            self.process = self.start(sys.executable, "-Bc", LOOPBACK_ONLY, "--config", "config.yaml",
                                      "--host", "127.0.0.1", "--port", str(self.port), stdout=log, stderr=log)
        deadline = time.monotonic() + 5 * PATIENCE  # It compiles thousands of modules first.
        while not self.listens():
            self.assertLess(time.monotonic(), deadline, "the proxy did not start")
            time.sleep(0.1)

    def listens(self) -> bool:
        if self.process.poll() is not None:
            self.fail((self.folder / "proxy.log").read_text())
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def strays(self) -> list[str]:
        log = self.folder / "outside.log"
        return self.model.strays + (log.read_text().split() if log.exists() else [])
