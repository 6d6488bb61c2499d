"""Progress, and what an expiry or a late commit makes of it."""

import time

import allot
from business import BUSINESS, LARGE, WithBusiness, price
from rig import eventually


class Progress(WithBusiness):
    def test_a_quota_that_a_report_leaves_out_is_not_spent_or_billed(self) -> None:
        self.reload(BUSINESS.replace('{name = "cached",', '{name = "cached", quota = "tokens/{tenant}",')
                    + price("cached", None, 'unit_price = "1"'))
        asked = {"spend/acme": {"out": 400}, "tokens/acme": 50}
        with self.assertRaises(ConnectionError), self.client.reserve(asked, dimensions=LARGE) as hold:
            hold.progress({"out": 7})
            raise ConnectionError
        eventually(lambda: self.client.query("tokens/acme").reserved == 0)
        self.client.sync()
        self.assert_usage("tokens/acme", 0, 0)
        self.assertEqual(self.lines("acme"), [("out (model=large)", "0.07")])

    def test_what_a_dead_worker_reported_is_committed_and_billed(self) -> None:
        worker = self.start_python(
            "hold = client.reserve({'spend/acme': {'in': 100, 'out': 400}, 'tokens/acme': 500},"
            " dimensions={'model': 'large'}, bind_to_process=True)\n"
            "for out in range(78): hold.progress({'in': 100, 'out': out}, 100 + out)\n"
            "print(hold.id, flush=True); input()")
        id = worker.stdout.readline().strip()
        worker.kill()
        eventually(lambda: self.client.find(id).state == "expired")
        eventually(lambda: self.client.query("spend/acme").reserved == 0)
        self.assert_usage("spend/acme", 870_000, 0)
        self.assert_usage("tokens/acme", 177, 0)
        self.assertEqual(self.lines("acme"), [("in (model=large)", "0.10"), ("out (model=large)", "0.77")])

    def test_a_late_commit_adds_only_the_rest(self) -> None:
        hold = self.client.reserve("spend/acme", {"out": 400}, dimensions=LARGE)
        hold.progress({"out": 100})
        hold.progress({"out": 30})
        hold.extend(0.001)
        eventually(lambda: self.client.query("spend/acme").reserved == 0)
        self.assert_usage("spend/acme", 1_000_000, 0)
        self.assertRaises(allot.Expired, hold.progress, {"out": 120})
        for _ in range(2):
            hold.commit({"out": 150})
        self.assertTrue(hold.charged)
        self.assert_usage("spend/acme", 1_500_000, 0)
        self.assertEqual(self.lines("acme"), [("out (model=large)", "1.50")])

    def test_progress_outlasts_a_lost_segment(self) -> None:
        hold = self.client.reserve("tokens/acme", 400, ttl=600)
        self.assertRaises(allot.ExceedsHold, hold.progress, 401)
        hold.progress(123)
        hold.detach()
        self.client.sync()
        self.daemon.kill()
        self.daemon.wait()
        for segment in self.segments.iterdir():
            segment.unlink()
        self.restart_at("2025-06-11 00:00:00")
        time.sleep(0.05)
        eventually(lambda: self.client.query("tokens/acme").reserved == 0)
        self.assert_usage("tokens/acme", 123, 0)

    def lose_segment_until(self, clock: str) -> None:
        self.daemon.kill()
        self.daemon.wait()
        for segment in self.segments.iterdir():
            segment.unlink()
        self.restart_at(clock)

    def test_a_commit_that_is_handed_over_adds_only_what_lies_above_its_progress(self) -> None:
        hold = self.client.reserve("spend/acme", {"out": 400}, dimensions=LARGE, ttl=5)
        hold.progress({"out": 100})
        self.client.sync()
        self.pause_daemon()
        hold.commit({"out": 150})
        self.lose_segment_until("2025-06-10 12:00:30")
        eventually(lambda: self.ask("query", "spend/acme")["committed"] == 1_000_000)
        self.client.sync()
        self.assertEqual(self.lines("acme"), [("out (model=large)", "1.50")])

    def test_usage_is_handed_over_after_a_long_outage(self) -> None:
        self.spend("acme", "1")
        self.client.sync()
        self.pause_daemon()
        self.spend("acme", "2")
        self.lose_segment_until("2025-06-10 14:00:00")
        self.assertEqual(self.lines("acme"), [("out (model=large)", "1.00")])
        self.client.sync()
        self.assertEqual(self.lines("acme"), [("out (model=large)", "3.00")])

    def test_a_block_that_fails_commits_its_progress(self) -> None:
        with self.assertRaises(ConnectionError), self.client.reserve("tokens/acme", 400, ttl=600) as hold:
            hold.progress(123)
            raise ConnectionError
        eventually(lambda: self.client.query("tokens/acme").reserved == 0)
        self.assert_usage("tokens/acme", 123, 0)

    def test_plain_amounts_cannot_set_the_cost_of_usage(self) -> None:
        hold = self.client.reserve("spend/acme", {"out": 400}, dimensions=LARGE)
        self.assertRaises(allot.Invalid, hold.progress, 0, 400)
        self.assertRaises(allot.Invalid, hold.commit, 0, 400)
        hold.commit()
        self.assert_usage("spend/acme", 4_000_000, 0)

    def test_a_release_takes_nothing(self) -> None:
        with self.client.reserve("tokens/acme", 400) as hold:
            hold.progress(123)
            hold.release()
        self.assert_usage("tokens/acme", 0, 0)
