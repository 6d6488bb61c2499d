#include "daemon/engine/changes/audit.hpp"

#include "shm/ops/quota_index.hpp"

namespace allot::engine {
namespace {

constexpr std::string_view kVersionCeiling = "version_ceiling";
// More steps than clients can take before the daemon has seen them and synced a new ceiling.
constexpr std::uint64_t kVersionMargin = std::uint64_t{1} << 32;

// A journal has one block at a time, and spends it at a position that it has reached. Any other claim would
// keep its block from the pool for good.
bool claims_are_sound(const shm::BlockPool& pool, std::span<const shm::Journal> journals) {
  using Stage = shm::Claim::Stage;
  std::vector<const shm::Block*> claimed_by(journals.size());
  for (const shm::Block& block : pool.blocks) {
    const shm::Claim claim{block.claim.load()};
    if (claim.stage() != Stage::claimed && claim.stage() != Stage::spent) continue;
    if (claim.journal() >= journals.size()) return false;
    if (claim.stage() == Stage::spent) {
      if (claim.ahead_of(journals[claim.journal()].open.load()) > 0) return false;
      continue;
    }
    // The journal may have spent the other one since it was read.
    const shm::Block* const other = std::exchange(claimed_by[claim.journal()], &block);
    if (claim.bits != shm::Claim::of(Stage::claimed, claim.journal()).bits ||
        (other != nullptr && other->claim.load() == claim.bits && block.claim.load() == claim.bits))
      return false;
  }
  return true;
}

}  // namespace

void Audit::run() {
  check_some_quotas();
  // Together, since a busy counter always differs, and each operation costs more during a recount.
  if (suspects_.empty() || !recounts_.due(context_.now)) return;
  for (const std::uint32_t quota : std::exchange(suspects_, {}))
    recount_.request(quota, Recount::Why::suspicion);
}

void Audit::check_some_quotas() {
  constexpr std::uint32_t kQuotasPerRun = 128;
  if (next_ == 0 && !cycle_.due(context_.now)) return;
  if (next_ % (64 * kQuotasPerRun) == 0) check_header_and_journals();
  const std::size_t count = context_.ledger_state.accounts().size();
  for (const std::size_t end = std::min<std::size_t>(next_ + kQuotasPerRun, count); next_ < end; ++next_) {
    if (context_.ledger_state.account(next_).is_open() && quotas_.stage(next_) != Quotas::Stage::hidden)
      check(next_);
  }
  if (next_ >= count) next_ = 0;
}

void Audit::check_header_and_journals() {
  shm::Header& header = *context_.segment.header;
  if (header.identity != context_.segment.identity || header.retired.load() != 0 ||
      header.clock_offset_ns.load() != context_.clock_offset_ns ||
      header.sync_done.load() > header.sync_requested.load()) {
    context_.report_damage("the header was overwritten");
  }
  for (std::uint32_t index = 0, used = journals_.used(); index < used; ++index) {
    shm::Journal& journal = context_.segment.journals[index];
    const std::uint64_t revoked = journal.revoked.load();
    if (revoked > journal.open.load()) context_.report_damage("a journal is revoked past its last operation");
    journal.tail.update(journals_.written(index));
  }
  const shm::Segment& segment = context_.segment;
  for (const shm::BlockPool& pool : {segment.slot_pool, segment.page_pool}) {
    if (!claims_are_sound(pool, segment.journals))
      context_.report_damage("a block has a claim that no journal made");
  }
}

void Audit::check(std::uint32_t quota) {
  const ledger::Account& account = context_.ledger_state.account(quota);
  const auto booked = shm::Counter::capped(account.committed, account.reserved, 0);
  const shm::LevelUsage counted = counters_.read_all(quota);
  const auto holds_differ = [&](std::uint32_t shard) {
    return counters_.read(shard).reserved() != counters_.reserved_in(quota, shard);
  };
  if (counted.committed != booked.committed() || counted.reserved != booked.reserved() ||
      std::ranges::any_of(counters_.shards_of(quota), holds_differ)) {
    suspects_.push_back(quota);
  }
  quotas_.publish(quota);
  if (quotas_.stage(quota) == Quotas::Stage::published && quotas_.rule(quota) != nullptr) {
    const auto found = shm::find_quota(context_.segment, context_.segment.hasher.name(account.name));
    if (!found || found->quota != quota) context_.report_damage("the name index has lost a quota");
  }
  track_version(quota);
  if (quotas_.kind(quota) == shm::Kind::rate) check_bucket(quota);
}

// Buckets are not in the ledger state, but none can owe more than its burst unless overruns are charged to
// it, and even then no more than a hold may last.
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

std::uint64_t Audit::version_ceiling() const { return context_.ledger_state.cursor(kVersionCeiling); }

}  // namespace allot::engine
