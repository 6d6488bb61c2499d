// The pending sums of a fleet's other hosts, on the billing host. They count until the facts that are made of
// them arrive. Those that a true-up goes by are stored first, or a restart while their host is down would
// undo it.
#pragma once

#include <chrono>
#include <random>

#include "daemon/config/principals.hpp"
#include "daemon/metering/commit_fact_id.hpp"
#include "daemon/metering/sums_file.hpp"
#include "daemon/metering/sums_message.hpp"

namespace allot::metering {

// What one message adds to a tenant's sums.
struct NewUsage {
  struct Use {
    const billing::Price* price;  // null if a call does not price it
    std::uint64_t amount;
  };
  std::vector<Use> uses;
  std::uint64_t commits = 0;
  Decimal charged;
};

class IncomingSums {
 public:
  using OnUsage = std::function<void(const std::string& tenant, const NewUsage&)>;

  // The projection has caught up. Throws std::runtime_error if the file cannot be read.
  IncomingSums(billing::Projection& projection, const billing::Catalog& catalog, std::filesystem::path path,
               bool is_in_fleet);

  [[nodiscard]] std::uint32_t boot_id() const { return boot_id_; }
  // For a moment after a start that found no file.
  [[nodiscard]] bool are_awaited() const { return Clock::now() < awaited_until_; }
  // Throws billing::BillingError, and then changes nothing.
  void take(const billing::Catalog& catalog, const config::Principal& principal, std::string_view text,
            const OnUsage& on_usage);
  void follow(const billing::Catalog& catalog);
  // Drops those of hosts that have been retired, or whose facts were refused. Returns whose they were.
  std::vector<std::string> drop_abandoned(
      const std::function<absl::Time(std::string_view)>& complete_through);

  void store(const std::vector<std::string>& tenants);

  void each_host(const std::function<void(const PendingSums&)>& visit) const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Sender {
    log::Position from = 0;
    PendingSums sums;
    Clock::time_point heard_at;
    std::int64_t last_ms = 0;        // of its commits
    std::vector<SumsMessage> parts;  // of a message whose last is still to come
  };

  void load(const billing::Catalog& catalog);
  void add(const billing::Catalog& catalog, SumsMessage message, const OnUsage& on_usage);
  void on_facts(const billing::FactRecord& record);
  // Returns the tenants that had any.
  std::vector<std::string> clear(Sender& sender);
  [[nodiscard]] std::vector<SumsFile::Row> rows_of(const std::string& tenant) const;

  billing::Projection& projection_;
  SumsFile file_;
  const std::uint32_t boot_id_ = std::random_device()();
  Clock::time_point awaited_until_;
  std::map<std::uint64_t, Sender> senders_;           // by the id of their facts' log
  std::map<std::uint64_t, CommitFactId> last_facts_;  // likewise
  std::set<std::string, std::less<>> unstored_;
};

}  // namespace allot::metering
