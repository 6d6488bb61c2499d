// Pending sums as a fleet's hosts send them, in JSON. A message has
//
//   version
//   fact_log  as the ids of their facts will
//   from      where their range of the quota ledger starts
//   kinds     each [name, meter, is_priced, until_ms]
//   tenants   by name, rows of [index of the kind, commits, first_before_ms, last_before_ms, amount, charged]
//   part      from 0, and `more` until the last, where one tenant's rows need several requests
//
// The parts count together, since a call's cost is summed with only one of its meters. A row replaces the
// last of its kind. The answer has `boot_id`, which changes when the billing host starts and so asks for all
// again, and the `tiers` of the tenants whose calls were not charged what they cost.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "daemon/metering/pending_sums.hpp"

namespace allot::metering {

struct SumsMessage {
  std::uint64_t fact_log;
  log::Position from;
  std::size_t part;
  bool is_last;
  std::vector<UsageKind> kinds;                                 // with no `meter`
  std::map<std::string, std::vector<TenantSums::Sum>> tenants;  // `kind` is an index

  // Throws billing::BillingError.
  static SumsMessage read(std::string_view text);
};

class SumsWriter {
 public:
  // A part ends with the row that passes `part_bytes`.
  SumsWriter(const PendingSums& sums, std::uint64_t fact_log, log::Position from, std::size_t part_bytes)
      : sums_(sums), fact_log_(fact_log), from_(from), part_bytes_(part_bytes) {}

  // Adds the sums that have changed. `written` has the commits at each place, and is brought up to date.
  void add(std::string_view tenant, std::span<const TenantSums::Sum> places,
           std::vector<std::uint32_t>& written);
  [[nodiscard]] std::size_t size() const { return ended_bytes_ + kinds_.size() + tenants_.size(); }
  std::deque<std::string> finish();

 private:
  std::size_t index_of(std::uint32_t number);
  void end_part(bool is_last);

  const PendingSums& sums_;
  const std::uint64_t fact_log_;
  const log::Position from_;
  const std::size_t part_bytes_;
  std::deque<std::string> parts_;
  std::size_t ended_bytes_ = 0;
  // Of the part that is being written.
  absl::flat_hash_map<std::uint32_t, std::size_t> indices_;
  std::string kinds_;
  std::string tenants_;
};

}  // namespace allot::metering
