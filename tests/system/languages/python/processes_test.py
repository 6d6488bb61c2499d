import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rig import PATIENCE, SOURCE, WithDaemon, eventually


class Forks(WithDaemon):
    def test_a_child_leaves_its_parents_holds_and_waits_alone(self) -> None:
        program = self.start_python("""
import asyncio, os, selectors, sys, warnings
warnings.filterwarnings('ignore', '.*multi-threaded')
async def queue():
    task = asyncio.create_task(client.reserve_async('jobs', 1, wait=60))
    while not client.query('jobs').queue_length: await asyncio.sleep(0.001)
    return task
loop = asyncio.SelectorEventLoop(selectors.PollSelector())  # a fork would share an epoll
with client.reserve('jobs', 2):
    task = loop.run_until_complete(queue())
    if os.fork() == 0:
        client.consume('tokens/child', 7)
        task.cancel()
        loop.run_until_complete(asyncio.wait([task]))
        sys.exit()
    print(os.wait()[1], client.query('jobs').reserved, client.query('jobs').queue_length)
print(loop.run_until_complete(task).state)""")
        self.assertEqual(program.communicate()[0], "0 2 1\nheld\n")
        self.assert_usage("tokens", 7, 0)


class Gateway(WithDaemon):
    """The example, under a real pre-fork server."""

    example = SOURCE / "docs/examples/gateway"
    config = (example / "allot.toml").read_text().replace('"day"', '"3650d"')  # or midnight could intervene

    def setUp(self) -> None:
        super().setUp()
        self.listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        self.server = self.start(sys.executable, "-B", "-m", "gunicorn", "--preload", "--workers", "4",
                                 "--bind", f"fd://{self.listener.fileno()}", "gateway:app", cwd=self.example,
                                 pass_fds=[self.listener.fileno()], stderr=subprocess.DEVNULL)

    def post(self, tenant: str, words: int, max_tokens: int) -> http.client.HTTPResponse:
        connection = http.client.HTTPConnection("127.0.0.1", self.listener.getsockname()[1], timeout=PATIENCE)
        self.addCleanup(connection.close)
        request = {"prompt": "a " * words, "max_tokens": max_tokens}
        connection.request("POST", f"/{tenant}", json.dumps(request))
        return self.enterContext(connection.getresponse())

    def test_the_invoice_has_the_true_count_from_all_workers(self) -> None:
        months = {time.strftime("%Y-%m", time.gmtime())}
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda _: len(self.post("acme", 5, 1000).read().split()), range(24)))
        self.assertEqual(answers, [15] * 24)
        self.assertEqual(self.client.query("tokens/acme").reserved, 0)
        self.assertGreater(self.ask("status")["clients"], 1)
        months.add(time.strftime("%Y-%m", time.gmtime()))
        totals = [float(self.ask("invoice", "show", "acme", month)["total"]) for month in months]
        self.assertAlmostEqual(sum(totals), 24 * 20 * 0.002)

        with self.client.reserve("tokens/acme", 9000):
            refused = self.post("acme", 5, 1000)
        self.assertEqual(refused.status, 429)
        self.assertGreater(int(refused.headers["Retry-After"]), 0)
        self.assertEqual([self.post("a/b", 1, 1).status, self.post("acme", 1, -1).status], [400, 400])
        self.stop_daemon()
        self.assertEqual(self.post("acme", 1, 1).status, 503)

    def test_a_stream_is_extended_and_a_dead_workers_tokens_come_back(self) -> None:
        self.post("acme", 3000, 6000).read(2)
        first = self.ask("holds", "tokens/acme")
        eventually(lambda: self.ask("holds", "tokens/acme")["expires_at"] > first["expires_at"])
        self.assertIn(f"PPid:\t{self.server.pid}\n", Path(f"/proc/{first['pid']}/status").read_text())
        os.kill(first["pid"], signal.SIGKILL)
        eventually(lambda: self.client.query("tokens").reserved == 0)

        hangs_up = self.post("acme", 3000, 6000)
        hangs_up.read(2)
        hangs_up.close()
        eventually(lambda: self.client.query("tokens").reserved == 0)
        self.assertIn(self.client.query("tokens").committed, range(3001, 9000))
