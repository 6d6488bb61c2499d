import gc
import pickle
import socket
import sys
import time
from datetime import timedelta
from typing import Any

import allot
from rig import WithDaemon, eventually


class Names(WithDaemon):
    def test_a_part_stays_one_part_as_in_the_other_languages(self) -> None:
        self.assertEqual(allot.quota_name("tokens", "vendor/small"), "tokens/vendor%2Fsmall")
        escapes = ["".join(f"%{byte:02X}" for byte in range(first, first + 32))
                   for first in range(0, 256, 32)]
        for part in ["", "%", "%\n", "%%", "%2f", "%/", "*", "\t\x7f\x85\xa0é€😀", *escapes]:
            name = allot.quota_name("tokens", part)
            self.assertEqual(name, self.ask("name", "--", "tokens", part)["quota"])
            self.assertEqual(self.client.consume(name, 1).available, 99)
        self.client.consume(allot.quota_name("tokens", "\ud800\0"), 1)


class Answers(WithDaemon):
    def test_grants_and_refusals_say_where_each_name_stands(self) -> None:
        hold = self.client.reserve({"tokens/a": 60, "tokens/b": 30})
        self.assertEqual([(each.limit, each.remaining) for each in hold.limits], [(100, 40), (100, 70)])
        available, _, _ = balance = self.client.consume("tokens/a", 15)
        self.assertEqual((available, balance.limits),
                         (25, ((100, 25, self.client.query("tokens/a").resets_at),)))
        with self.assertRaises(allot.Exhausted) as refused:
            self.client.reserve({"tokens/b": 1, "tokens/a": 26})
        self.assertEqual([each.remaining for each in refused.exception.limits], [70, 25])

    def test_a_released_key_is_no_grant_until_it_is_reserved_again(self) -> None:
        self.client.reserve("tokens/a", 5, key="k").release()
        self.assertRaises(allot.AlreadyReleased, self.client.reserve, "tokens/a", 5, key="k")
        hold = self.client.reserve("tokens/a", 5, key="k", reserve_again=True)
        self.assertFalse(hold.replayed)
        hold.commit()
        self.assertFalse(hold.charged)
        self.assertTrue(self.client.reserve("tokens/a", 5, key="k", reserve_again=True).replayed)
        self.assert_usage("tokens", 5, 0)

    def test_the_shell_answers_in_the_same_way(self) -> None:
        granted = self.ask("reserve", "tokens/a", "5", "--key", "k")
        self.assertEqual([(each["limit"], each["remaining"]) for each in granted["limits"]], [(100, 95)])
        self.ask("release", granted["id"])
        again = self.ask("reserve", "tokens/a", "5", "--key", "k", "--again")
        self.assertEqual((again["state"], again["replayed"]), ("held", False))
        self.assertIs(self.ask("commit", again["id"])["charged"], False)


class Holds(WithDaemon):
    def test_commit_spends_part_and_returns_the_rest(self) -> None:
        tokens = self.client.quota("tokens/acme")
        self.assertEqual((tokens.name, repr(tokens)), ("tokens/acme", "<allot.Quota 'tokens/acme'>"))
        with self.client.reserve(tokens, 60, ttl=timedelta(hours=1)) as hold:
            self.assertEqual((hold.state, hold.available, hold.replayed), (allot.State.HELD, 40, False))
            self.assertAlmostEqual(hold.expires_at or 0, time.time() + 3600, delta=100)
            hold.extend(ttl=7200)
            self.assertAlmostEqual(hold.expires_at or 0, time.time() + 7200, delta=100)
            self.assertEqual(hold.version, self.client.query(tokens).version)
            self.assertRaises(allot.ExceedsHold, hold.commit, 61)
            hold.commit(25)
            hold.commit(25)
        self.assertEqual(repr(hold), f"<allot.Hold {hold.id} committed>")
        self.assertRaises(allot.AlreadyCommitted, hold.release)
        self.client.sync()
        self.assertEqual(self.ask("ledger", "verify", "--data-dir", "data")["quotas"]["tokens"],
                         {"committed": 25, "reserved": 0})

    def test_a_hold_that_is_left_or_lost_goes_back(self) -> None:
        with self.assertRaises(KeyError), self.client.reserve("tokens/a", 5) as hold:
            raise KeyError
        self.assertIs(hold.state, allot.State.RELEASED)
        self.assertRaises(allot.AlreadyReleased, hold.commit)
        self.client.reserve("tokens/a", 5)
        self.assert_usage("tokens", 0, 0)

    def test_a_detached_found_or_replayed_hold_stands(self) -> None:
        with self.client.reserve("tokens/a", 5, key="kéy") as hold:
            id = hold.detach()
        del hold
        with self.client.find(id), self.client.find_by_key("tokens/a", "kéy".encode()) as found:
            self.assertEqual(found.id, id)
        with self.client.reserve("tokens/a", 5, key="kéy") as again:
            self.assertEqual((again.id, again.replayed), (id, True))
        del found, again
        self.assert_usage("tokens", 0, 5)
        self.client.find(id).commit()
        self.assertEqual(self.client.reserve("tokens/a", 5, key="kéy").state, "committed")
        self.assertRaises(allot.KeyConflict, self.client.reserve, "tokens/a", 6, key="kéy")
        self.assertRaises(allot.UnknownReservation, self.client.find_by_key, "tokens/a", b"\0\xff")

    def test_several_quotas_are_all_or_nothing(self) -> None:
        wanted: dict[allot.Quota | str, int] = {self.client.quota("tokens/a"): 10, "jobs": 2}
        with self.client.reserve(wanted) as hold:
            self.assertIsNone(self.client.try_reserve({"tokens/b": 10, "jobs": 1}))
            self.assert_usage("tokens", 0, 10)
            self.assertRaisesRegex(allot.Invalid, "each quota", hold.commit, 1)
            hold.commit(7, 1)
        self.assert_usage("tokens", 7, 0)

    def test_expiry(self) -> None:
        hold = self.client.reserve("tokens/a", 5, ttl=0.001)
        eventually(lambda: self.client.query("tokens").reserved == 0)
        self.assertRaises(allot.Expired, hold.commit)
        self.assertIs(hold.state, allot.State.EXPIRED)

    def test_consume_free_and_query(self) -> None:
        self.assertEqual(self.client.consume("tokens/a", 30, key="c").available, 70)
        self.assertTrue(self.client.consume("tokens/a", 30, key="c").replayed)
        self.assertEqual(self.client.free("tokens/a", 10, key="f").available, 80)
        self.assertTrue(self.client.free("tokens/a", 10, key="f").replayed)
        self.assertRaises(allot.ExceedsUsage, self.client.free, "tokens/a", 21)
        usage = self.client.query("tokens/a")
        self.assertEqual((usage.limit, usage.committed, usage.available, usage.resets_at, usage.stale),
                         (100, 20, 80, None, False))
        self.assertAlmostEqual(usage.as_of, time.time(), delta=100)
        self.assertAlmostEqual(self.client.query("daily").resets_at or 0, time.time(), delta=86_500)

    def test_a_refusal_says_where_and_when(self) -> None:
        self.client.consume("slow", 1)
        with self.assertRaisesRegex(allot.Exhausted, "exhausted at 'slow': 0 available; retry") as caught:
            self.client.reserve("slow", 1)
        refusal = pickle.loads(pickle.dumps(caught.exception))
        self.assertEqual((refusal.status, refusal.quota, refusal.queue_position, refusal.home),
                         ("exhausted", "slow", 1, None))
        self.assertAlmostEqual(refusal.retry_after, 3600, delta=100)
        self.assertRaises(allot.UnknownQuota, self.client.try_reserve, "nothing", 1)
        for amount in (101, 2**48, 2**200):
            self.assertRaises(allot.NeverFits, self.client.reserve, "tokens/a", amount)

    def test_a_quota_of_another_host_names_it(self) -> None:
        no_etcd = self.enterContext(socket.socket())
        no_etcd.bind(("127.0.0.1", 0))
        self.config = f"""quota = [{{name = "away", limit = 1, home = "b"}}]
            fleet = {{host = "a", endpoints = ["http://127.0.0.1:{no_etcd.getsockname()[1]}"]}}"""
        self.stop_daemon()
        self.write_config()
        self.start_daemon()
        with self.assertRaisesRegex(allot.Elsewhere, "ask b") as caught:
            self.client.reserve("away", 1, wait=60)
        self.assertEqual(caught.exception.home, "b")

    def test_a_domain_is_chosen_by_name(self) -> None:
        self.config += """\n[[domain]]\nname = "acme"\nusers = ["nobody"]\nquotas = ["jobs"]"""
        self.stop_daemon()
        self.write_config()
        self.start_daemon()
        with allot.connect(self.socket, domain="acme") as client, client.reserve("jobs", 1):
            self.assertRaises(allot.UnknownQuota, client.query, "ample")
        self.assertRaisesRegex(allot.Error, "nowhere", allot.connect, self.socket, domain="nowhere")

    def test_bad_arguments(self) -> None:
        reserve: Any = self.client.reserve
        arguments: Any
        options: Any
        for arguments in [(), ("jobs",), (1, 1), ("jobs", 1.0), ("jobs", 1, 30), ({"jobs": 1}, 1), ({1: 1},)]:
            self.assertRaises(TypeError, reserve, *arguments)
        for options in [{"tll": 1}, {"ttl": "1s"}, {"key": 1}, {"amount": 1}, {"wait": None}]:
            self.assertRaises(TypeError, reserve, "jobs", 1, **options)
        for options in [{"ttl": 0}, {"ttl": 1e30}, {"wait": -1}, {"wait": float("nan")}, {"key": ""},
                        {"key": "k" * 1025}]:
            self.assertRaises(allot.Invalid, reserve, "jobs", 1, **options)
        for arguments in [("jobs", -1), ("jobs", -2**70), ({},), ({f"tokens/{n}": 1 for n in range(9)},),
                          ("", 1), ("a\0b", 1), ("é" * 200, 1), ("\ud800", 1)]:
            self.assertRaises(ValueError, reserve, *arguments)
        self.assertRaises(allot.Invalid, self.client.find, "nonsense")
        self.assertRaises(allot.Invalid, reserve("jobs", 1).commit, *range(9))
        self.assertRaises(TypeError, allot.Hold)
        self.assert_usage("jobs", 0, 0)

    def test_a_hold_outlives_its_client(self) -> None:
        with allot.connect(self.socket) as client:
            hold = client.reserve("tokens/a", 5)
        self.assertRaisesRegex(allot.Invalid, "closed", client.query, "tokens")
        hold.commit()
        self.assert_usage("tokens", 5, 0)

    def test_without_a_daemon(self) -> None:
        hold = self.client.reserve("tokens/a", 5)
        self.stop_daemon()
        self.assertRaisesRegex(allot.Unavailable, "allot.sock", allot.connect, self.socket)
        self.assertRaises(allot.Unavailable, self.client.reserve, "tokens/a", 1)
        self.assertRaises(allot.Unavailable, self.client.sync)
        self.assertTrue(allot.connect(self.socket, allow_stale=True).query("tokens").stale)
        hold.commit()
        self.start_daemon()
        self.client.sync()
        self.assert_usage("tokens", 5, 0)

    def test_no_call_leaks_an_object(self) -> None:
        def round() -> None:
            with self.client.reserve({"ample": 1, "jobs": 2}, ttl=timedelta(hours=1)) as hold:
                self.assertRaises(allot.Exhausted, self.client.reserve, "jobs", 1)
                self.assertRaises(allot.Invalid, self.client.reserve, {"ample": 1, "jobs": -1})
                repr((self.client.find(hold.id), hold.expires_at, hold.state, self.client.quota("jobs")))
            repr((self.client.consume("ample", 1), self.client.query("daily")))

        def counts() -> list[int]:
            for _ in range(2000):
                round()
            gc.collect()
            mortal = (None, False) if sys.version_info < (3, 12) else ()
            shared = (allot.Hold, allot.State.HELD, *mortal)
            return [sys.getallocatedblocks(), *map(sys.getrefcount, shared)]

        for before, after in zip(counts(), counts()):
            self.assertAlmostEqual(before, after, delta=1000)
