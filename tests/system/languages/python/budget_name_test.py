"""What a tenant has spent outlasts the budget's name."""

import subprocess
import time

import allot
from business import BUSINESS, WithBusiness
from rig import PATIENCE, eventually

# While the file `full` exists, the segment's file system shows room and gives none, as if others came first.
NO_ROOM = """
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
int fallocate(int file, int mode, off_t offset, off_t length) {
  struct stat its, shared;
  if (!access("full", F_OK) && !fstat(file, &its) && !stat("/dev/shm", &shared) &&
      its.st_dev == shared.st_dev)
    return errno = ENOSPC, -1;
  return syscall(SYS_fallocate, file, mode, offset, length);
}
"""
WITHOUT_BUDGET = (BUSINESS.replace('budget = "spend/{tenant}"', "").replace("prepaid = true", "")
                  .replace(', {name = "spend/{tenant}", limit = "500.00"}', "")
                  .replace('"spend/*"', '"other/*"'))


class BudgetName(WithBusiness):
    def setUp(self) -> None:
        super().setUp()
        self.admin.set_tenant("acme", plan="prepaid")

    def test_the_budget_keeps_its_name_while_a_tenant_is_prepaid(self) -> None:
        self.admin.add_credit("acme", "10", key="a")
        self.spend("acme", "10")
        renamed = BUSINESS.replace('"spend/', '"cost/')
        reason = 'must stay "spend/{tenant}", since the tenant "acme" is prepaid'
        self.assertIn(reason, self.refusal_of_config(renamed))
        self.stop_daemon()
        refused = subprocess.run(["allotd", "--config", self.folder / "allot.toml", "--data-dir",
                                  self.folder / "data", "--socket", self.socket],
                                 capture_output=True, text=True, timeout=PATIENCE)
        self.assertIn(reason, refused.stderr)
        self.config = BUSINESS
        self.write_config()
        self.start_daemon()
        self.admin.set_tenant("acme", plan="basic")
        self.reload(renamed)
        self.admin.set_tenant("acme", plan="prepaid")
        self.assertRaises(allot.Exhausted, self.client.consume, "cost/acme", 1)
        self.assertIn('must stay "cost/{tenant}"', self.refusal_of_config(BUSINESS))

    def test_a_budget_is_renamed_only_with_room_for_all_that_it_has_spent(self) -> None:
        self.admin.set_tenant("zeta", plan="prepaid")
        self.admin.add_credit("zeta", "10", key="a")
        self.client.consume("spend/zeta", 10_000_000)
        self.admin.set_tenants([{"tenant": tenant, "plan": "basic"} for tenant in ("acme", "zeta")])
        # The new budgets would fit, but for the share of the last records that a template may take.
        for each in range(124):
            self.client.consume(f"spend/t{each}", 1)
        self.client.sync()
        renamed = BUSINESS.replace('"spend/', '"cost/')
        self.assertIn("126 more records", self.refusal_of_config(renamed))
        self.max_quotas = 512
        self.assertIn("before you rename it", self.refusal_of_config(renamed))
        self.reload(BUSINESS)
        self.reload(renamed)
        self.admin.set_tenant("zeta", plan="prepaid")
        self.assertRaises(allot.Exhausted, self.client.consume, "cost/zeta", 1)

    def test_a_rename_is_refused_if_the_segment_fails_to_grow(self) -> None:
        (self.folder / "no_room.c").write_text(NO_ROOM)
        self.output_of("cc", "-shared", "-fPIC", "-o", "no_room.so", "no_room.c")
        self.environment["LD_PRELOAD"] = str(self.folder / "no_room.so")
        self.max_quotas = 8192
        self.write_config()
        self.restart_at(None)
        for each in range(900):
            self.client.consume(f"spend/t{each}", 1)
        self.admin.set_tenant("zeta", plan="basic")
        self.admin.add_credit("zeta", "10", key="a")
        self.client.consume("spend/zeta", 10_000_000)
        self.admin.set_tenant("acme", plan="basic")
        self.client.sync()
        renamed = BUSINESS.replace('"spend/', '"cost/')
        (self.folder / "full").touch()
        self.assertIn("cannot grow", self.refusal_of_config(renamed))
        self.client.consume("spend/t0", 1)
        (self.folder / "full").unlink()
        self.reload(renamed)
        self.admin.set_tenant("zeta", plan="prepaid")
        self.assertRaises(allot.Exhausted, self.client.consume, "cost/zeta", 1)

    def test_spending_outlasts_a_time_with_no_budget(self) -> None:
        self.admin.add_credit("acme", "10", key="a")
        self.spend("acme", "4")
        self.client.consume("spend/acme", 5_000_000)
        self.client.sync()
        self.restart_at("2025-07-02 00:00:00")
        eventually(lambda: self.client.query("spend/acme").committed == 0)
        self.reload(WITHOUT_BUDGET + '[templates]\nevict_after = "1s"\n')
        time.sleep(3)
        self.reload(BUSINESS)
        self.assertRaises(allot.Exhausted, self.client.consume, "spend/acme", 1_000_001)
        self.assertEqual(self.admin.tenant("acme")["credit"], "1.00")
        self.client.consume("spend/acme", 1_000_000)

    def test_usage_from_a_time_with_no_budget_is_off_the_credit_at_once(self) -> None:
        self.admin.add_credit("acme", "10", key="a")
        self.spend("acme", "1")
        self.reload(WITHOUT_BUDGET)
        self.ingest("acme", "meanwhile", "2025-06-10T11:00:00Z", "out", 700, model="large")
        self.config = BUSINESS
        self.write_config()
        self.restart_at("2025-06-10 13:00:00")
        self.assertRaises(allot.Exhausted, self.client.consume, "spend/acme", 2_000_001)
        self.client.consume("spend/acme", 2_000_000)
