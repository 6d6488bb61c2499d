// The lender of the quotas that several domains share. It keeps nothing on disk: each domain's ledger has its
// own allowances, and the pools are put together from all of those before anything is lent.
//
// Engines call it on their own threads. One mutex guards it, and nothing blocks under that.
#pragma once

#include "daemon/domains/leftovers.hpp"
#include "daemon/lending/pool.hpp"
#include "daemon/runtime/core.hpp"
#include "daemon/socket/request.hpp"

namespace allot::domains {

class Pools : public std::enable_shared_from_this<Pools> {
 public:
  // The host's own core comes first. Nothing is lent until `resume`.
  Pools(const std::vector<core::Core*>& cores, std::vector<Leftover> of_the_departed);
  void offer_to_cores();

  // Reports wait from `suspend` to `resume`, while the domains' configs may disagree. `resume` blocks while
  // it asks each domain what it has of any pool that is new in the host's present config.
  void suspend();
  void resume();
  // No core is called once this has returned.
  void close();

  // On the host's engine thread. A pool's limit is overridden in the host's ledger.
  void follow_overrides(const ledger::LedgerState& ledger_state);
  // Now and then: has those domains report whose view of a pool is out of date.
  void refresh_views();
  // What the domain has of each pool.
  [[nodiscard]] server::Json shares_of(const std::string& domain);

 private:
  struct Borrower {
    std::string domain;
    core::Core* core;
  };
  struct View {
    std::uint64_t others_use = 0;
    std::int64_t nudged_ms = 0;
  };
  struct Entry {
    lending::Pool pool;
    std::map<std::string, View> views;  // by domain: as of its last report or nudge
  };
  // By quota: a limit, and a rate that has no units if the config's stands.
  using Overrides = std::map<std::string, std::pair<std::uint64_t, config::RateRule>>;
  struct Statement {
    std::vector<lending::Report> allowances;
    std::vector<Leftover> leftovers;
  };

  void ask(const std::string& domain, lending::Report report, lending::Answer answer);
  static Statement statement_of(const Borrower& borrower);

  // These need the mutex.
  std::optional<lending::LenderGrant> settle(const std::string& domain, const lending::Report& report);
  [[nodiscard]] std::optional<lending::Terms> terms_of(const std::string& quota) const;
  Entry* entry_for(const std::string& quota);
  void count_leftover(const Leftover& leftover);
  void follow_config();
  void nudge_the_stale(const std::string& quota, Entry& entry);

  const std::vector<Leftover> of_the_departed_;
  std::vector<Borrower> borrowers_;
  std::mutex mutex_;
  std::shared_ptr<const config::Config> config_;  // the host's; null at first
  Overrides overrides_;
  std::map<std::string, Entry> entries_;
  std::vector<std::function<void()>> waiting_;
  bool suspended_ = true;
  bool closed_ = false;
};

}  // namespace allot::domains
