// Metering's way to the quotas. Whatever touches the engine goes through its queue.
#pragma once

#include "daemon/metering/quota_link.hpp"
#include "daemon/metering_link/commit_log.hpp"
#include "daemon/runtime/core.hpp"
#include "daemon/socket/request.hpp"

namespace allot::server {

// The name of a cursor in the ledger state. If it is set, retention keeps the ledger from that position on.
inline constexpr std::string_view kRetentionPin = "retention_pin";

// Zero takes the pin away.
void pin_retention(core::Core& core, log::Position position);

class CoreLink final : public metering::QuotaLink {
 public:
  using OnBalances = std::function<void(const std::vector<ledger::BalanceSet>&)>;
  CoreLink(core::Core& core, OnBalances on_balances);

  log::Position charged_through(log::Position facts_end) override;
  void charge(std::vector<billing::Charge> charges, log::Position through,
              std::function<void()> applied) override;
  log::Position sync() override;
  void read_commits(log::Position from, log::Position to, const metering::CommitReader& reader) override;
  void pin(std::optional<log::Position> position) override;
  [[nodiscard]] const ledger::Tenants& tenants() const override { return core_.tenants(); }
  std::set<std::string> take_awaited_reviews() override;
  void ask_pools_again() override;
  std::vector<metering::BudgetFigures> update_budgets(
      const std::vector<metering::BudgetUpdate>& updates) override;
  void set_balances(const std::vector<ledger::BalanceSet>& balances) override;
  std::vector<metering::Announced> announced() override;
  void announce(std::int64_t after, const std::vector<metering::ClosedInvoice>& invoices) override;
  Json query(const std::string& quota) override;

  // Calls back once the charges so far are in the counters, or at once if the quota ledger has no room.
  void after_charges(std::function<void()> callback);
  // Tells clients how fresh the counts are, and refuses reserves under exactly these names.
  void publish(std::int64_t counted_as_of_ms, std::set<std::string> suspended);

 private:
  class Inbox;

  core::Core& core_;
  const OnBalances on_balances_;
  std::shared_ptr<Inbox> inbox_;  // shared with the engine's tasks, which may outlive this
  std::optional<CommitLog> commits_;
  log::Position commits_at_ = 0;  // zero unless the last read went well
};

}  // namespace allot::server
