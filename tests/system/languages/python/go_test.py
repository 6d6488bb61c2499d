"""The Go client: its own tests, its page of the manual, and its scenario driver.

Debian 12's Go comes with its standard library compiled, so it runs everything. The Go on the PATH takes a
minute to compile net/http, so it tests the middleware only if ALLOT_TEST_ALL_GO is set.
"""

import contextlib
import http.client
import os
import re
import shutil
import socket
import subprocess
import unittest
from pathlib import Path

from rig import PATIENCE, SOURCE, WithDaemon, eventually
from scenarios import WithScenarios

MODULE = SOURCE / "client/go"
DEBIAN_GO = Path("/usr/lib/go-1.19/bin/go")
OLDEST = str(DEBIAN_GO) if DEBIAN_GO.exists() else "go"
NEWEST = shutil.which("go") or OLDEST
PAGE = (SOURCE / "docs/reference/go.md").read_text()
# Nothing here may fetch anything, whatever example.com's module path suggests.
OFFLINE = {"GOPROXY": "off", "GOTOOLCHAIN": "local", "GOFLAGS": "-buildvcs=false", "GOWORK": "off",
           "GIT_ALLOW_PROTOCOL": "file"}


def run(folder: Path, *command: str | Path) -> None:
    done = subprocess.run(command, cwd=folder, env=os.environ | OFFLINE, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode != 0:
        raise AssertionError(done.stdout)


def driver(folder: Path) -> list[str]:
    run(SOURCE / "tests/system/languages/go", OLDEST, "build", "-o", folder / "go-driver", ".")
    return [str(folder / "go-driver")]


def blocks(language: str, page: str = PAGE) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.M | re.S)


class OwnTests(unittest.TestCase):
    def test_with_the_oldest_go(self) -> None:
        run(MODULE, OLDEST, "test", "-count=1", "-vet=off", "./...")

    def test_with_the_newest_go_and_the_race_detector(self) -> None:
        packages = "./..." if os.environ.get("ALLOT_TEST_ALL_GO") else "."
        run(MODULE, NEWEST, "test", "-count=1", "-vet=off", "-race", packages)


class FirstExample(WithDaemon):
    config = 'quota = [{name = "tokens/*", limit = 1_000_000}]'

    def test_it_installs_from_a_git_url_and_prints_what_the_page_shows(self) -> None:
        # A repository of its own, since the checkout may have changes that are not committed.
        origin, program = self.folder / "origin", self.folder / "first"
        shutil.copytree(MODULE, origin / "client/go")
        run(origin, "git", "init")
        run(origin, "git", "add", ".")
        run(origin, "git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Go")
        program.mkdir()
        (program / "main.go").write_text(blocks("go")[0])
        self.environment |= OFFLINE | {"PATH": f"{DEBIAN_GO.parent}:{os.environ['PATH']}"}
        commands = blocks("bash")[0].replace("/path/to/allot", str(origin))
        self.assertIn("998750 tokens left\n", self.output_of("bash", "-euc", commands, cwd=program))
        self.assertIn("`998750 tokens left`", PAGE)


class Business(WithDaemon):
    config = blocks("toml", (SOURCE / "docs/guides/business.md").read_text())[0]

    def setUp(self) -> None:
        super().setUp()
        self.ask("tenant", "set", "acme", "--plan", "pro")

    def test_the_pages_server_charges_what_it_streams(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as unused:
            address = f"127.0.0.1:{unused.getsockname()[1]}"
        (self.folder / "server.go").write_text(blocks("go")[-1].replace("127.0.0.1:8080", address))
        run(MODULE, OLDEST, "build", "-o", self.folder / "server", self.folder / "server.go")
        self.start(self.folder / "server")
        connection = self.enterContext(
            contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE)))

        def is_listening() -> bool:
            with contextlib.suppress(ConnectionRefusedError):
                connection.connect()
            return connection.sock is not None
        eventually(is_listening)
        connection.request("GET", "/", headers={"X-Tenant": "acme"})
        response = connection.getresponse()
        self.assertEqual((response.status, response.read()), (200, b"token\n" * 3))
        self.assertEqual(response.headers["RateLimit-Policy"], '"default";q=100')
        self.assert_usage("spend/acme", 300, 0)
        connection.request("GET", "/", headers={"X-Tenant": "acme/other"})
        self.assertEqual(connection.getresponse().status, 403)


class Scenarios(WithScenarios):
    def test_go(self) -> None:
        self.play_with(driver(self.folder))
