#include "daemon/engine/audit.hpp"

#include "daemon/engine/thresholds.hpp"

namespace allot::engine {
namespace {

constexpr std::string_view kVersionCeiling = "version_ceiling";
// More steps than clients can take before the daemon has seen them and synced a new ceiling.
constexpr std::uint64_t kVersionMargin = std::uint64_t{1} << 32;

}  // namespace

void Audit::run() {
  constexpr std::uint32_t kQuotasPerRun = 128;
  if (next_ == 0 && !cycle_.due(context_.now)) return;
  if (next_ % (64 * kQuotasPerRun) == 0) check_header_and_lanes();
  const std::size_t count = context_.books.accounts().size();
  for (const std::size_t end = std::min<std::size_t>(next_ + kQuotasPerRun, count); next_ < end; ++next_) {
    if (context_.books.account(next_).is_open() && quotas_.stage(next_) != Quotas::Stage::hidden)
      check(next_);
  }
  if (next_ >= count) next_ = 0;
}

void Audit::check_header_and_lanes() {
  shm::Header& header = *context_.segment.header;
  if (header.identity != context_.segment.identity || header.retired.load() != 0 ||
      header.clock_offset_ns.load() != context_.clock_offset_ns ||
      header.sync_done.load() > header.sync_requested.load()) {
    context_.report_damage("the header was overwritten");
  }
  for (std::uint32_t index = 0, used = lanes_.used(); index < used; ++index) {
    shm::Lane& lane = context_.segment.lanes[index];
    const std::uint64_t revoked = lane.revoked.load();
    if (revoked > lane.open.load()) context_.report_damage("a lane is revoked past its last operation");
    lane.tail.update(lanes_.written(index));
  }
}

void Audit::check(std::uint32_t quota) {
  const ledger::Account& account = context_.books.account(quota);
  const shm::Counter counter{context_.segment.records[quota].counter.load()};
  if (counter.bits != shm::Counter::capped(account.committed, account.reserved, counter.version()).bits) {
    recount_.request(quota, Recount::Why::suspicion);
  }
  quotas_.publish(quota);
  track_version(quota);
  rearm_threshold(context_, quotas_, quota);
  if (quotas_.kind(quota) == shm::Kind::rate) check_bucket(quota);
}

// Buckets are not in the books, but none can owe more than its burst unless overruns are charged to it, and
// even then no more than a hold may last.
void Audit::check_bucket(std::uint32_t quota) {
  shm::Record& record = context_.segment.records[quota];
  const shm::RateBucket bucket{record.bucket.load()};
  const shm::Rate rate = record.rate_of(bucket);
  const shm::u128 empty = rate.ticks_at(context_.now.us) + rate.cost(quotas_.limit(quota));
  if (bucket.full_at() <= empty + rate.ticks_at(shm::kMaxTtlMs * 1000)) return;
  if (record.bucket.replace(bucket.bits, bucket.next(empty).bits)) ++context_.tally.repairs;
}

void Audit::track_version(std::uint32_t quota) {
  shm::Record& record = context_.segment.records[quota];
  const std::uint64_t version = record.version();
  if (version - record.version_base.peek() > kVersionMargin / 16) record.version_base.store(version);
  cover_version(version);
}

void Audit::cover_version(std::uint64_t version) {
  if (version < covered_) return;
  if (version + kVersionMargin > version_ceiling()) {
    context_.recorder.record(ledger::CursorSet{std::string(kVersionCeiling), version + 2 * kVersionMargin});
  }
  covered_ = version_ceiling() - kVersionMargin;
}

std::uint64_t Audit::version_ceiling() const { return context_.books.cursor(kVersionCeiling); }

}  // namespace allot::engine
