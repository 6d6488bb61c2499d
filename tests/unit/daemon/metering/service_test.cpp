// The service's threads on a real disk whose syncs the test can stall or fail.
#include "daemon/metering/service.hpp"

#include "daemon/config/config.hpp"
#include "daemon/metering/billing_state.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <atomic>
#include <future>
#include <random>
#include <thread>

namespace allot::metering {
namespace {

using nlohmann::json;

bool comes_true(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 30'000 && !condition(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  return condition();
}

class MoodyDisk final : public log::Disk {
 public:
  std::atomic<bool> stalled = false;
  std::atomic<bool> in_stall = false;
  std::atomic<int> writes_until_full = -1;  // negative: never full

  std::string_view name() const override { return "moody"; }
  Result list(const std::string& directory, std::vector<std::string>& names) override {
    return real_->list(directory, names);
  }
  Result make_directory(const std::string& path) override { return real_->make_directory(path); }
  Result rename(const std::string& from, const std::string& to) override { return real_->rename(from, to); }
  Result remove(const std::string& path) override { return real_->remove(path); }
  Result open(const std::string& path, Mode mode) override { return real_->open(path, mode); }
  void close(Handle file) override { real_->close(file); }
  Result size(Handle file) override { return real_->size(file); }
  Result read(Handle file, std::uint64_t offset, std::span<std::byte> into) override {
    return real_->read(file, offset, into);
  }
  Result write(Handle file, std::uint64_t offset, log::Bytes bytes) override {
    return real_->write(file, offset, bytes);
  }
  Result truncate(Handle file, std::uint64_t size) override { return real_->truncate(file, size); }
  Result sync(Handle file) override { return real_->sync(file); }
  std::optional<Result> poll(Ticket ticket) override { return wait(ticket); }
  Result wait(Ticket ticket) override { return results_.at(ticket); }

  Ticket start_write(Handle file, std::uint64_t offset, log::Bytes bytes) override {
    if (writes_until_full == 0) return done(-ENOSPC);
    if (writes_until_full > 0) --writes_until_full;
    return done(write(file, offset, bytes));
  }
  Ticket start_sync(Handle file) override {
    in_stall = stalled.load();
    comes_true([this] { return !stalled; });
    return done(sync(file));
  }
  std::pair<Ticket, Ticket> start_write_and_sync(Handle file, std::uint64_t offset,
                                                 log::Bytes bytes) override {
    return {start_write(file, offset, bytes), start_sync(file)};
  }

 private:
  Ticket done(Result result) {
    results_.push_back(result);
    return results_.size() - 1;
  }

  log::Disk* real_ = &log::local_disk();
  std::vector<Result> results_;
};

// A quota ledger in which each commit takes one position. One on spend/TENANT is priced usage of "calls".
class ListedCommits final : public QuotaLink {
 public:
  void commit(const char* quota, std::uint64_t amount, std::int64_t minute = 0) {
    const std::lock_guard lock(mutex_);
    commits_.push_back({quota, 1'727'000'000'000 + minute * 60'000, amount});
  }
  void lose_last(std::size_t count) {
    const std::lock_guard lock(mutex_);
    commits_.resize(commits_.size() - count);
  }
  void sign_up(const char* tenant, const char* plan) {
    tenants_.apply(
        ledger::TenantChanged{.tenant = tenant, .action = ledger::TenantAction::set, .name = plan});
  }
  Position charged_through(Position) override { return 0; }
  void charge(std::vector<billing::Charge>, Position, std::function<void()> applied) override { applied(); }
  Position sync() override {
    const std::lock_guard lock(mutex_);
    return commits_.size();
  }
  void read_commits(Position from, Position to, const CommitReader& reader) override {
    const std::lock_guard lock(mutex_);
    for (; from < to; ++from) {
      const Commit& commit = commits_[from];
      if (!commit.quota.starts_with("spend/")) {
        reader.visit(commit);
        continue;
      }
      reader.visit_priced(std::array{PricedUse{0, 1, commit.time_ms, commit.amount, 1}},
                          std::array<std::string, 2>{std::string(commit.quota), "/calls"});
      reader.forget(0);
    }
  }
  const ledger::Tenants& tenants() const override { return tenants_; }
  std::vector<BudgetFigures> update_budgets(const std::vector<BudgetUpdate>& updates) override {
    for (const BudgetUpdate& update : updates) reviewed.push_back(update.tenant);
    return std::vector<BudgetFigures>(updates.size());
  }
  std::set<std::string> take_awaited_reviews() override { return std::exchange(awaited, {}); }
  void ask_pools_again() override {}
  void set_balances(const std::vector<ledger::BalanceSet>&) override {}
  std::vector<Announced> announced() override { return {{0, false}}; }
  void announce(std::int64_t, const std::vector<ClosedInvoice>&) override {}
  void pin(std::optional<Position> position) override { pinned = position.value_or(UINT64_MAX); }
  json query(const std::string&) override { return {}; }

  std::atomic<Position> pinned = UINT64_MAX;
  std::vector<std::string> reviewed;  // these two are the billing thread's own
  std::set<std::string> awaited;

 private:
  std::mutex mutex_;
  std::vector<Commit> commits_;
  ledger::Tenants tenants_;
};

class Metering : public testing::Test {
 protected:
  Metering() {
    std::string name = std::filesystem::temp_directory_path() / "allot-metering-XXXXXX";
    folder = mkdtemp(name.data());
  }
  ~Metering() override {
    disk.stalled = false;
    service.reset();
    std::filesystem::remove_all(folder);
  }

  void start(const std::string& billing = "", const std::string& meter = "tokens",
             const char* quota = "tokens/{tenant}") {
    service.reset();
    const std::string toml = fmt::format(
        "quota = [{{name = 'tokens/*', limit = 1}}, {{name = 'jobs/*', limit = 1}}{}]\n"
        "[[meter]]\nname = '{}'\nquota = '{}'\n[billing]\n{}",
        billing.starts_with("budget") ? ", {name = 'spend/*', kind = 'budget', limit = 1, window = 'month'}"
                                      : "",
        meter, quota, billing);
    service.emplace(folder, config::parse(toml, "t").metering, nullptr, disk, link);
    ASSERT_TRUE(
        comes_true([&] { return link.pinned != UINT64_MAX && service->rolled_up_through_ms() != 0; }));
  }

  std::future<json> send(const char* tenant, int events) {
    std::string lines;
    for (; events > 0; --events) {
      lines += fmt::format(
          R"({{"specversion":"1.0","id":"{}","source":"s","type":"tokens","subject":"{}","time":"2024-09-01T00:00:00Z",)"
          R"("data":{{"quantity":1}}}})"
          "\n",
          next_id++, tenant);
    }
    const auto answer = std::make_shared<std::promise<json>>();
    service->ingest(owner, {lines, Framing::lines}, [this, answer](const auto& batch) {
      json reply = json::parse(batch->answer());
      reply["answered"] = answers++;
      answer->set_value(reply);
    });
    return answer->get_future();
  }

  json ask(const char* op, const char* tenant) {
    std::promise<json> answer;
    service->request(owner, {{"op", op}, {"tenant", tenant}, {"period", "2024-09"}, {"line", 1}},
                     [&](const json& reply) { answer.set_value(reply); });
    return answer.get_future().get();
  }

  // An explanation needs the tenant's commits as facts. Returns whether they could be stored.
  bool roll_up() { return ask("invoice_explain", "acme")["status"] != "unavailable"; }

  // Of all meters together.
  json usage(const char* tenant) {
    const json reply = ask("usage", tenant);
    if (reply["status"] != "ok") return reply["status"];
    int quantity = 0;
    for (const json& row : reply["usage"]) quantity += std::stoi(row.value("quantity", ""));
    return std::to_string(quantity);
  }

  std::filesystem::path folder;
  MoodyDisk disk;
  ListedCommits link;
  config::PrincipalPtr owner = config::Principal::owner("tester");
  int next_id = 0;
  std::atomic<int> answers = 0;
  std::optional<Service> service;
};

TEST_F(Metering, AFloodGetsBusyWhileAQuietTenantIsServedAheadOfItsBacklog) {
  start("tenant_queue = '1MiB'");
  disk.stalled = true;
  auto first = send("loud", 1);
  ASSERT_TRUE(comes_true([&] { return disk.in_stall.load(); }));
  EXPECT_EQ(first.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  std::vector<std::future<json>> flood(30);
  for (auto& batch : flood) batch = send("loud", 64);
  EXPECT_EQ(flood.back().get()["busy"], 64);
  auto quiet = send("quiet", 1);
  const int refused = answers;
  EXPECT_TRUE(service->behind_since_ms());
  disk.stalled = false;

  const json reply = quiet.get();
  EXPECT_EQ(reply["accepted"], 1);
  EXPECT_LE(reply["answered"], refused + 2);
  ASSERT_LT(refused, 20);
  ASSERT_TRUE(comes_true([&] { return answers == 32 && !service->behind_since_ms(); }));
  EXPECT_EQ(usage("loud"), std::to_string(1 + 64 * (30 - refused)));
}

TEST_F(Metering, AFullDiskShowsAsLagUntilItHasRoomThoughNobodySendsAgain) {
  start();
  disk.writes_until_full = 0;
  EXPECT_EQ(send("acme", 2).get()["unavailable"], 2);
  EXPECT_TRUE(service->behind_since_ms());
  EXPECT_THAT(service->status()["failure"].dump(), testing::HasSubstr("space"));
  disk.writes_until_full = -1;
  EXPECT_TRUE(comes_true([&] { return !service->behind_since_ms(); }));
  EXPECT_EQ(usage("acme"), "0");
}

TEST_F(Metering, ARollUpThatStopsAtAnyWriteBillsEachCommitOnce) {
  link.commit("tokens/acme", 1000);  // before there was a meter
  start();
  int failures = 0;
  for (int round = 0; round < 14; ++round) {
    link.commit("tokens/acme/search", 1);
    link.commit("tokens/other", 2);
    link.commit("tokens", 4);
    disk.writes_until_full = round / 2;
    failures += !roll_up();
    if (round % 2 == 0) service.reset();
    disk.writes_until_full = -1;
    link.commit("tokens/acme", 10);
    if (!service) start();
    ASSERT_EQ(usage("acme"), std::to_string(11 * (round + 1)));
    ASSERT_EQ(usage("other"), std::to_string(2 * (round + 1)));
  }
  EXPECT_GE(failures, 6);
  ASSERT_TRUE(roll_up());
  EXPECT_EQ(link.pinned, link.sync());
}

TEST_F(Metering, ARollUpThatIsResumedUnderOtherPricesAndClocksBillsEachCommitOnce) {
  start();
  int failures = 0;
  for (int round = 0; round < 10; ++round) {
    for (const int minute : {0, 20, 40, 60, 80}) link.commit("tokens/acme", 1, minute);
    disk.writes_until_full = round;
    failures += !roll_up();
    service.reset();
    disk.writes_until_full = -1;
    start(fmt::format("time_zone = '{}'\n[[price]]\nmeter = 'tokens'\nversion = 'v{}'\nunit_price = 1",
                      round % 2 == 0 ? "Asia/Kolkata" : "UTC", round));
    ASSERT_EQ(usage("acme"), std::to_string(5 * (round + 1))) << round;
  }
  EXPECT_GE(failures, 5);
  EXPECT_EQ(service->status()["events"]["conflict"], 0);
}

TEST_F(Metering, ARollUpThatIsResumedAfterAPricesEndHasMovedBillsEachCommitOnce) {
  // The commits are made from 10:13.
  const auto start_with_price_until = [&](const char* time) {
    start(
        fmt::format("budget = 'spend/{{tenant}}'\n[[meter]]\nname = 'calls'\n[[price]]\nmeter = 'calls'\n"
                    "version = 'a'\nunit_price = 1\nuntil = 2024-09-22T{}:00Z",
                    time));
  };
  start_with_price_until("10:20");
  int failures = 0;
  for (int round = 0; round < 12; ++round) {
    for (const int minute : {0, 20, 40, 60, 120}) link.commit("spend/acme", 1, minute);
    link.commit("spend/other", 2, 20);
    disk.writes_until_full = round / 2;
    failures += !roll_up();
    service.reset();
    disk.writes_until_full = -1;
    start_with_price_until(round % 2 == 0 ? "13:00" : "10:20");
    ASSERT_EQ(usage("acme"), std::to_string(5 * (round + 1))) << round;
    ASSERT_EQ(usage("other"), std::to_string(2 * (round + 1))) << round;
  }
  EXPECT_GE(failures, 6);
}

TEST(TenantSums, KeepsEveryUnitThroughGrowthAndPastSixtyFourBits) {
  constexpr std::uint64_t kAmount = std::uint64_t{1} << 48;
  TenantSums sums;
  std::map<std::uint32_t, absl::uint128> expected;
  std::mt19937 random(1);
  for (int step = 0; step < 300'000; ++step) {
    const auto kind = static_cast<std::uint32_t>(1 + random() % (step % 100 == 0 ? 5000 : 2));
    sums.add({.kind = kind, .commits = 1, .amount = kAmount});
    expected[kind] += kAmount;
  }
  std::map<std::uint32_t, absl::uint128> found;
  for (const TenantSums::Sum& sum : sums.places()) {
    if (sum.kind != 0) found[sum.kind & ~TenantSums::Sum::kFull] += sum.amount;
  }
  EXPECT_TRUE(found == expected);
  EXPECT_GT(expected[1], UINT64_MAX);
}

TEST_F(Metering, ARollUpThatIsResumedAfterItsMeterIsRenamedBillsEachCommitOnce) {
  start();
  int failures = 0;
  for (int round = 0; round < 10; ++round) {
    for (const int minute : {0, 60, 120}) link.commit("tokens/acme", 1, minute);
    disk.writes_until_full = round;
    failures += !roll_up();
    service.reset();
    disk.writes_until_full = -1;
    start("", fmt::format("in/{}", round));
    ASSERT_EQ(usage("acme"), std::to_string(3 * (round + 1))) << round;
  }
  EXPECT_GE(failures, 5);
}

TEST_F(Metering, TheRestOfARollUpWhoseMeterHasGoneIsADeadLetter) {
  start();
  link.commit("tokens/acme", 1);
  disk.writes_until_full = 2;  // the range and its seal
  ASSERT_FALSE(roll_up());
  service.reset();
  disk.writes_until_full = -1;
  start("", "jobs", "jobs/{tenant}");
  EXPECT_EQ(usage("acme"), "0");
  EXPECT_TRUE(comes_true([&] { return service->status()["open_dead_letters"] == 1; }));
}

TEST_F(Metering, CommitsRightAfterARestoreOfAShorterQuotaLedgerAreBilled) {
  start();
  for (int i = 0; i < 3; ++i) link.commit("tokens/acme", 1);
  ASSERT_EQ(usage("acme"), "3");
  service.reset();
  link.lose_last(2);
  start();
  for (int i = 0; i < 4; ++i) link.commit("tokens/acme", 10, 1);
  EXPECT_EQ(usage("acme"), "43");
}

TEST_F(Metering, AReadSeesEveryCommitAndWritesNothing) {
  start("[[price]]\nmeter = 'tokens'\nversion = 'a'\nunit_price = 2");
  const Position written = service->facts().durable();
  for (int round = 1; round <= 5; ++round) {
    link.commit("tokens/acme", 1, 40 * round);
    link.commit("tokens/other", 7);
    EXPECT_EQ(usage("acme"), std::to_string(round));
    EXPECT_EQ(ask("invoice_show", "acme")["total"], fmt::format("{}.00", 2 * round));
    EXPECT_EQ(ask("invoice_page", "")["invoices"][1]["total"], fmt::format("{}.00", 14 * round));
  }
  EXPECT_EQ(service->facts().durable(), written);
  EXPECT_EQ(ask("invoice_close", "acme")["total"], "10.00");
  EXPECT_EQ(usage("other"), "35");
  link.commit("tokens/acme", 3);
  EXPECT_EQ(ask("usage", "acme")["usage"][0]["late_quantity"], "3");
}

TEST_F(Metering, AfterAReloadATenantWhoseCallsWaitIsReviewedAheadOfTheRest) {
  for (const char* tenant : {"a", "b", "z"}) link.sign_up(tenant, "prepaid");
  const char* const toml =
      "quota = [{name = 'spend/*', kind = 'budget', limit = '1'}]\nplan = [{name = 'prepaid', prepaid = "
      "true}]\n"
      "[billing]\nbudget = 'spend/{tenant}'\n";
  service.emplace(folder, config::parse(toml, "t").metering, nullptr, disk, link);
  service->with_state([&](BillingState& state) {
    const auto review_through_b = [&] {
      while (std::ranges::count(link.reviewed, "b") == 0) state.budgets().run();
    };
    review_through_b();  // after the start
    state.budgets().follow(state.catalog());
    link.reviewed.clear();
    link.awaited = {"z"};
    review_through_b();
    link.reviewed.resize(1);
    EXPECT_THAT(link.reviewed, testing::ElementsAre("z"));
  });
}

TEST_F(Metering, ABatchPastTheLimitIsRefusedWhole) {
  start();
  EXPECT_THAT(send("acme", kMaxBatchEvents + 1).get().value("message", ""),
              testing::HasSubstr("10000 events"));
  EXPECT_EQ(usage("acme"), "0");
}

}  // namespace
}  // namespace allot::metering
