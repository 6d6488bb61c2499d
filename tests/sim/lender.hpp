// The other end of Host::ask_lender: real pools behind a network that delays and loses, and a rival borrower
// that takes what it can.
#pragma once

#include "daemon/lending/pool.hpp"
#include "tests/sim/oracle.hpp"

namespace allot::sim {

class World;

class Lender {
 public:
  explicit Lender(World& world);

  // Between two turns. In a storm it may do little or harm; otherwise it carries everything.
  void run(bool in_a_storm);
  // Reports that are on their way may still land, but nobody hears the answers.
  void on_daemon_death();

  [[nodiscard]] bool is_idle() const { return machine_.reports.empty() && answers_.empty(); }
  [[nodiscard]] std::uint64_t reports() const { return reports_; }
  void end_rivals_holds();
  // What the rival still has of the limit.
  [[nodiscard]] std::uint64_t rivals_claim(const std::string& quota) const;
  // After a long rest: the lender's figures are the ledger state', and nothing is stranded.
  void check_shares(const engine::Engine& engine);

 private:
  struct Rival {
    lending::Report report;
    std::uint64_t held = 0;
    std::uint64_t reach = 0;
  };
  struct Account {
    lending::Pool pool;
    Rival rival;
  };

  void carry_report(bool in_a_storm);
  void carry_answer(bool in_a_storm);
  void act_as_rival(Account& account);
  void end_rivals_holds(Account& account, bool commits);
  void report_as_rival(Account& account);

  World& world_;
  Machine& machine_;
  Oracle& oracle_;
  std::map<std::string, Account> accounts_;
  std::deque<std::pair<std::uint64_t, std::optional<lending::LenderGrant>>> answers_;
  std::uint64_t reports_ = 0;
  // The storm's temperament, drawn when it begins.
  std::uint64_t delay_odds_ = 0;
  std::uint64_t loss_odds_ = 0;
  std::uint64_t rival_odds_ = 0;
  bool link_is_down_ = false;
};

}  // namespace allot::sim
