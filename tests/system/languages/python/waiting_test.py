import asyncio
import math
import os
import random
import signal
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import allot
from rig import PATIENCE, WithDaemon, eventually


class Blocking(WithDaemon):
    def test_other_threads_run_while_one_waits(self) -> None:
        held = self.client.reserve("jobs", 2)
        with ThreadPoolExecutor() as pool:
            waiter = pool.submit(self.client.reserve, "jobs", 1, wait=PATIENCE)
            self.await_waiters("jobs", 1)
            held.release()
            self.assertIs(waiter.result().state, allot.State.HELD)

    def test_other_threads_run_while_one_sleeps_for_the_daemon(self) -> None:
        with ThreadPoolExecutor(8) as pool:
            self.pause_daemon()
            calls: list[Future[Any]] = [pool.submit(self.client.sync),
                                        pool.submit(self.client.reserve, "tokens/new", 1),
                                        pool.submit(self.client.query, "tokens/other"),
                                        pool.submit(self.client.free, "tokens", 0)]
            time.sleep(0.05)
            # Had one kept the GIL, it would have given up on the daemon before we got here.
            unfinished = [not call.done() for call in calls]
            self.daemon.send_signal(signal.SIGCONT)
        self.assertEqual(unfinished, [True] * 4)

    def test_a_call_that_does_not_sleep_keeps_the_gil(self) -> None:
        program = self.start_python("""
import sys, threading, time
ample, jobs = client.quota('ample'), client.quota('jobs')
held = client.reserve({ample: 1, jobs: 2})
sys.setswitchinterval(1000)
turns = 0
def count():
    global turns
    while True: turns += 1; time.sleep(0)
threading.Thread(target=count, daemon=True).start()
def switches():
    client.sync()
    before = turns
    for _ in range(20):
        hold = client.reserve(ample, 2)
        hold.progress(1), hold.extend(60), hold.commit(1), client.reserve('ample', 1)
        client.try_reserve(jobs, 1), client.consume(ample, 1), client.query(ample), sum(range(3000))
    return turns - before
# A busy machine may hold the daemon up in one round.
print(min(switches() for _ in range(10)), turns > 1)""")
        self.assertEqual(program.communicate()[0], "0 True\n")

    def test_the_main_thread_keeps_its_place(self) -> None:
        held = self.client.reserve("jobs", 2)
        first = self.start_python("client.reserve('jobs', 2, wait=60, key='first').detach()")
        self.await_waiters("jobs", 1)
        with ThreadPoolExecutor() as pool:
            second = pool.submit(self.client.reserve, "jobs", 1, wait=PATIENCE)
            self.await_waiters("jobs", 2)
            time.sleep(0.3)  # several of its looks for a signal
            held.release()
            self.assertEqual(first.wait(), 0)
            self.assertFalse(second.done())
            self.client.find_by_key("jobs", "first").release()

    def test_a_wait_that_runs_out_names_its_level(self) -> None:
        self.client.consume("tokens/a", 100)
        with self.assertRaises(allot.Exhausted) as caught:
            self.client.reserve("tokens/a", 1, wait=0.02)
        self.assertEqual(caught.exception.quota, "tokens/a")
        self.assertIsNone(self.client.try_reserve("tokens/a", 1, wait=0.02))

    def test_ctrl_c_leaves_the_queue(self) -> None:
        held = self.client.reserve("jobs", 2)
        waiter = self.start_python("import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
                                   "try: client.reserve('jobs', 1, wait=float('inf'))\n"
                                   "except KeyboardInterrupt: print(input())")
        self.await_waiters("jobs", 1)
        waiter.send_signal(signal.SIGINT)
        self.await_waiters("jobs", 0)
        held.release()
        self.assert_usage("jobs", 0, 0)
        self.assertEqual(waiter.communicate("alive\n")[0], "alive\n")

    def test_the_interpreter_can_end_under_busy_threads(self) -> None:
        program = self.start_python("""
import threading, time
held = client.reserve('jobs', 2)
def spin():
    while True: client.reserve('ample', 1)
threading.Thread(target=spin, daemon=True).start()
threading.Thread(target=lambda: client.reserve('jobs', 1, wait=60), daemon=True).start()
while not client.query('jobs').queue_length: time.sleep(0.001)""")
        self.assertEqual((program.communicate()[0], program.returncode), ("", 0))


class Asyncio(WithDaemon):
    async def queue(self, amount: int = 1, key: str | None = None) -> "asyncio.Task[allot.Hold]":
        ahead = self.client.query("jobs").queue_length
        task = asyncio.create_task(self.client.reserve_async("jobs", amount, key=key, wait=math.inf))
        await asyncio.to_thread(self.await_waiters, "jobs", ahead + 1)
        return task

    async def cancel(self, task: "asyncio.Task[allot.Hold]") -> None:
        task.cancel()
        with self.assertRaises(asyncio.CancelledError):
            await task

    def test_waiters_are_served_in_order_around_one_that_is_cancelled(self) -> None:
        async def main() -> None:
            held = await self.client.reserve_async("jobs", 2)
            first, second, third = await self.queue(2), await self.queue(2, "k"), await self.queue(2)
            await self.cancel(second)
            await asyncio.to_thread(self.await_waiters, "jobs", 2)
            held.release()
            with await first:
                self.assertFalse(third.done())
            (await third).release()
            self.assertFalse((await self.client.reserve_async("jobs", 2, key="k", wait=PATIENCE)).replayed)
            await self.client.sync_async()
        asyncio.run(main())

    def test_a_grant_that_meets_a_cancellation_is_released(self) -> None:
        async def main() -> None:
            held = self.client.reserve("jobs", 2)
            task = await self.queue()
            held.release()
            eventually(lambda: self.client.query("jobs").reserved == 1)  # the loop does not run meanwhile
            await self.cancel(task)
            self.assert_usage("jobs", 0, 0)
        asyncio.run(main())

    def test_a_cancelled_consume_spends_nothing(self) -> None:
        async def main() -> None:
            held = self.client.reserve("tokens/a", 100)
            kept = asyncio.create_task(self.client.consume_async("tokens/a", 3, wait=PATIENCE))
            dropped = asyncio.create_task(self.client.consume_async("tokens/a", 4, wait=PATIENCE))
            await asyncio.to_thread(self.await_waiters, "tokens/a", 2)
            held.release()
            eventually(lambda: self.client.query("tokens/a").available == 93)
            dropped.cancel()
            await asyncio.wait([kept, dropped])
            self.assertFalse(kept.result().replayed)
            self.assert_usage("tokens/a", 3, 0)
        asyncio.run(main())

    def test_random_timeouts_leak_no_grant_thread_or_descriptor(self) -> None:
        async def job(chance: random.Random) -> None:
            for _ in range(25):
                try:
                    with await asyncio.wait_for(self.client.reserve_async("jobs", 1, wait=PATIENCE),
                                                chance.uniform(0, 0.02)):
                        await asyncio.sleep(0.002)
                except TimeoutError:
                    pass

        async def main() -> None:
            await asyncio.gather(*(job(random.Random(seed)) for seed in range(20)))

        def resources() -> tuple[int, int]:
            return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))

        before = resources()
        asyncio.run(main())
        self.assert_usage("jobs", 0, 0)
        eventually(lambda: all(now <= then for now, then in zip(resources(), before)))
        self.await_waiters("jobs", 0)

    def test_waiters_follow_the_daemon_and_can_still_be_cancelled(self) -> None:
        def restart() -> None:
            self.stop_daemon()
            self.start_daemon()

        def move_to_a_new_segment() -> None:
            self.write_config(max_holds=2000)
            self.ask("reload")
            eventually(lambda: self.ask("status")["rebuilds"] == 1)

        async def main() -> None:
            for upheaval in (restart, move_to_a_new_segment):
                held = self.client.reserve("jobs", 2, ttl=3600, wait=PATIENCE)
                self.await_waiters("jobs", 0)
                stays, leaves = await self.queue(), await self.queue()
                upheaval()
                self.await_waiters("jobs", 2)
                await self.cancel(leaves)
                self.await_waiters("jobs", 1)
                held.release()
                (await stays).release()
        asyncio.run(main())

    def test_waiters_past_max_threads_are_refused(self) -> None:
        async def main() -> None:
            with self.client.reserve("jobs", 2):
                tasks = [asyncio.create_task(self.client.reserve_async("jobs", 1, wait=PATIENCE))
                         for _ in range(140)]
                await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
                for task in tasks:
                    task.cancel()
                endings = await asyncio.gather(*tasks, return_exceptions=True)
            self.assertEqual(set(map(type, endings)), {allot.TableFull, asyncio.CancelledError})
            self.await_waiters("jobs", 0)
        asyncio.run(main())

    def test_cancelling_needs_no_daemon(self) -> None:
        async def main() -> None:
            with self.client.reserve("jobs", 2):
                task = await self.queue()
                self.stop_daemon()
                await self.cancel(task)
        asyncio.run(main())
