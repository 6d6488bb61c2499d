// Pending sums as a fleet's hosts send them, in JSON. A message has
//
//   version
//   fact_log  as the ids of their facts will
//   from      where their range of the quota ledger starts
//   kinds     each [name, meter, is_priced, until_ms]
//   tenants   by name, rows of [index of the kind, commits, first_before_ms, last_before_ms, amount, charged]
//
// A row replaces the last of its kind. The answer has `run`, which changes when the billing host starts and
// so asks for all again, and the `tiers` of the tenants whose calls were not charged what they cost.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "daemon/metering/pending_sums.hpp"

namespace allot::metering {

struct SumsMessage {
  std::uint64_t fact_log;
  log::Position from;
  std::vector<UsageKind> kinds;
  std::map<std::string, std::vector<TenantSums::Sum>> tenants;  // `kind` is an index

  // Throws billing::BillingError.
  static SumsMessage read(const billing::Catalog& catalog, std::string_view text);
};

class SumsWriter {
 public:
  explicit SumsWriter(const PendingSums& sums) : sums_(sums) {}

  // Adds the sums that have changed. `written` has the commits at each place, and is brought up to date.
  void add(std::string_view tenant, std::span<const TenantSums::Sum> places,
           std::vector<std::uint32_t>& written);
  [[nodiscard]] std::size_t size() const { return kinds_.size() + tenants_.size(); }
  [[nodiscard]] std::string text(std::uint64_t fact_log, log::Position from) const;

 private:
  std::size_t index_of(std::uint32_t number);

  const PendingSums& sums_;
  absl::flat_hash_map<std::uint32_t, std::size_t> indices_;
  std::string kinds_;
  std::string tenants_;
};

}  // namespace allot::metering
