"""A real daemon for each test. allot and allotd come from the PATH."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

import allot

SOURCE = Path(__file__).resolve().parents[4]
PATIENCE = 60.0
SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("the condition never came true")
        time.sleep(0.005)


class WithDaemon(unittest.TestCase):
    config = """quota = [{name = "tokens", limit = 1000}, {name = "tokens/*", limit = 100},
                         {name = "jobs", limit = 2, kind = "concurrency"}, {name = "slow", rate = "1/h"},
                         {name = "daily", limit = 5, window = "day"}, {name = "ample", limit = "1T"}]"""
    clock: str | None = None  # where the daemon's wall clock starts, in UTC
    max_quotas = 256

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.segments = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/dev/shm")))
        self.socket = self.folder / "allot.sock"
        self.environment = os.environ | {"ALLOT_SOCKET": str(self.socket)}
        (self.folder / "webhook-secret").write_text(SECRET + "\n")
        self.write_config()
        self.start_daemon()
        self.client = self.enterContext(allot.connect(self.socket, patience=PATIENCE))

    def write_config(self, max_holds: int = 1000) -> None:
        (self.folder / "allot.toml").write_text(
            f"{self.config}\n[segment]\ndirectory = '{self.segments}'\nmax_holds = {max_holds}\n"
            f"max_quotas = {self.max_quotas}\nmax_threads = 128\n[keys]\ncapacity = 1000\n")

    def start_daemon(self) -> None:
        shift = [] if self.clock is None else [
            "env", f"LD_PRELOAD={FAKETIME}", f"FAKETIME=@{self.clock}", "FAKETIME_DONT_FAKE_MONOTONIC=1",
            "FAKETIME_FORCE_MONOTONIC_FIX=0", "TZ=UTC"]
        with (self.folder / "allotd.log").open("a") as log:
            self.daemon = self.start(*shift, "allotd", "--config", "allot.toml", "--data-dir", "data",
                                     stderr=log)
        self.ask("status", "--wait", f"{PATIENCE:.0f}s")

    def stop_daemon(self) -> None:
        self.daemon.terminate()
        self.daemon.wait()

    def restart_at(self, clock: str | None) -> None:
        self.stop_daemon()
        self.clock = clock
        self.start_daemon()

    def pause_daemon(self) -> None:
        self.daemon.send_signal(signal.SIGSTOP)
        os.waitpid(self.daemon.pid, os.WUNTRACED)

    def start(self, *command: str | Path, **options: Any) -> "subprocess.Popen[str]":
        """A process that is killed, with its group, when the test ends."""
        options.setdefault("cwd", self.folder)
        process = self.enterContext(
            subprocess.Popen(command, env=self.environment, text=True, start_new_session=True, **options))

        def end() -> None:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        self.addCleanup(end)
        return process

    def start_python(self, script: str) -> "subprocess.Popen[str]":
        return self.start(sys.executable, "-Bc", f"import allot\nclient = allot.connect()\n{script}",
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def output_of(self, *command: str | Path, **options: Any) -> str:
        process = self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        output = process.communicate()[0]
        self.assertEqual(process.returncode, 0, output)
        return output

    def ask(self, *arguments: str) -> Any:
        return json.loads(self.output_of("allot", "--json", *arguments))

    def refusal(self, *arguments: str) -> Any:
        process = self.start("allot", "--json", *arguments, stdout=subprocess.PIPE)
        answer = json.loads(process.communicate()[0])
        self.assertNotEqual(process.returncode, 0, answer)
        return answer

    def await_waiters(self, quota: str, count: int) -> None:
        eventually(lambda: self.client.query(quota).queue_length == count)

    def assert_usage(self, quota: str, committed: int, reserved: int) -> None:
        usage = self.client.query(quota)
        self.assertEqual((usage.committed, usage.reserved), (committed, reserved))
