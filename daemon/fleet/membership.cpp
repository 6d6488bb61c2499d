#include "daemon/fleet/membership.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "daemon/etcd/files.hpp"

namespace allot::fleet {
namespace {

// So many hosts publish their clocks, however large the fleet.
constexpr std::size_t kClockSlots = 5;
constexpr std::chrono::minutes kRememberEvery(1);
// Leases that end and operators' commands also use revisions, and do not put the key `writes`.
constexpr Revision kUncountedRevisions = 100;

// Each revision takes an entry of the Raft log. A restore keeps the revisions, and drops the log.
bool has_new_log(const KeyValue& stored, const std::optional<MemberStatus>& status) {
  const std::optional<RaftIndexRecord> then = decode_if_readable<RaftIndexRecord>(stored.value);
  if (!then || !status) return false;
  if (status->revision < stored.revision) throw Unreachable("a member of etcd is behind the others");
  return status->raft_index - then->index <= status->revision - stored.revision;
}

}  // namespace

Membership::Membership(const config::FleetSettings& settings, Etcd& etcd,
                       const std::filesystem::path& data_dir)
    : settings_(settings), etcd_(etcd), keys_{settings.prefix}, path_(data_dir / "fleet" / "member.json") {
  if (const std::optional<std::string> stored = read_if_present(path_)) {
    member_ = decode<MemberRecord>(*stored, path_.native());
  } else {
    member_.instance = random_name();
    replace_file(path_, encode(member_));
  }
}

std::chrono::milliseconds Membership::beat_period() const {
  return std::chrono::milliseconds(settings_.lease) / 3;
}

void Membership::check_name(const KeyValue& live, const KeyValue& host) const {
  if (host && decode<HostRecord>(host.value, host.key).instance != member_.instance) {
    throw Unreachable(fmt::format(
        "the name {0} belongs to a daemon with another data folder; give this host a name of its own or, if "
        "that one is gone, run `allot fleet retire {0}`",
        settings_.host));
  }
  // The folder's lock says that a process before this one is dead. One after it runs on a copy.
  if (live && has_joined_ && decode<LiveRecord>(live.value, live.key).process != live_.process) {
    throw Unreachable(
        fmt::format("a daemon with a copy of this data folder has taken the name {}", settings_.host));
  }
}

// A live fleet writes at each beat. So this is true otherwise only if all hosts were silent while another
// program wrote and compacted, and that costs one pause.
bool Membership::has_skipped_ahead(const KeyValue& writes, Revision revision) {
  const Revision later = writes.revision + kUncountedRevisions;
  return writes && revision > later && etcd_.is_compacted(keys_.writes(), later);
}

std::optional<MemberStatus> Membership::ask_status() {
  const std::optional<MemberStatus> status = etcd_.status();
  if (!status && !std::exchange(was_denied_status_, true)) {
    spdlog::warn(
        "this etcd gives its status only to the role root; upgrade it, or restore its snapshots only with "
        "--bump-revision and --mark-compacted");
  }
  return status;
}

// An idle host can miss the whole of a restore, but its connection does not outlast one.
bool Membership::has_reconnected_to_new_log() {
  if (std::exchange(checked_connections_, etcd_.times_connected()) == etcd_.times_connected()) return false;
  const KeyValue stored = etcd_.run(Transaction().get(keys_.raft_index())).steps.at(0).item();
  return has_new_log(stored, ask_status());
}

bool Membership::join() {
  fence_.clear();
  const std::string live_key = keys_.live(settings_.host);
  const std::string host_key = keys_.host(settings_.host);
  const TransactionResult found = etcd_.run(Transaction()
                                                .get(live_key)
                                                .get(host_key)
                                                .get(keys_.generation())
                                                .get(keys_.writes())
                                                .get(keys_.raft_index()));
  checked_connections_ = etcd_.times_connected();
  const std::optional<MemberStatus> status = ask_status();
  const KeyValue live = found.steps.at(0).item();
  const KeyValue host = found.steps.at(1).item();
  const KeyValue stored = found.steps.at(2).item();
  const KeyValue writes = found.steps.at(3).item();
  const bool has_fallen = found.revision < member_.revision || writes.version < member_.writes;
  const bool rewound = (stored.value == member_.generation && has_fallen) ||
                       has_new_log(found.steps.at(4).item(), status) ||
                       has_skipped_ahead(writes, found.revision);
  const bool lost = rewound || (!member_.generation.empty() && stored.value != member_.generation);
  // What an old backup says of processes is stale.
  check_name(lost ? KeyValue() : live, host);
  if (lease_ == 0 || lost || !etcd_.keep_alive(lease_)) lease_ = etcd_.grant(settings_.lease);

  ++live_.joins;
  published_.instance = member_.instance;
  const std::string generation = !stored || rewound ? random_name() : stored.value;
  Transaction claim;
  claim.if_revision(live_key, live.revision).if_revision(host_key, host.revision);
  claim.if_revision(keys_.generation(), stored.revision).put(live_key, encode(live_), lease_);
  claim.put(keys_.writes(), "");
  if (status) claim.put(keys_.raft_index(), encode(RaftIndexRecord{status->raft_index}));
  if (host) published_ = decode<HostRecord>(host.value, host.key);
  if (!host) claim.put(host_key, encode(published_));
  if (generation != stored.value) claim.put(keys_.generation(), generation);
  if (lost) claim.put(keys_.recovering(), "", etcd_.grant(settings_.lease));
  const TransactionResult claimed = etcd_.run(claim);
  if (!claimed.succeeded) throw Unreachable("another daemon was joining at the same moment");

  fence_ = encode(live_);
  has_joined_ = true;
  member_.revision = claimed.revision;
  member_.writes = writes.version + 1;
  if (std::exchange(member_.generation, generation) != generation) remember();
  return lost;
}

void Membership::leave() {
  remember();
  try {
    if (joined()) etcd_.revoke(lease_);
  } catch (const std::exception& error) {
    spdlog::warn("this host will seem alive until its lease ends: {}", error.what());
  }
}

// A full disk must not cut the host off. What it remembers is then only older.
void Membership::remember() {
  remembered_at_ = std::chrono::steady_clock::now();
  try {
    replace_file(path_, encode(member_));
  } catch (const std::system_error& error) {
    spdlog::warn("{}", error.what());
  }
}

TransactionResult Membership::read(Transaction transaction) {
  const std::size_t steps = transaction.steps();
  TransactionResult result = write(std::move(transaction.get(keys_.recovering()).get(keys_.writes())));
  recovering_ = static_cast<bool>(result.steps.at(steps).item());
  const KeyValue writes = result.steps.at(steps + 1).item();
  result.steps.resize(steps);
  std::string fence = std::exchange(fence_, "");
  if (has_reconnected_to_new_log() || has_skipped_ahead(writes, result.revision))
    throw Unreachable("etcd may have been restored from a snapshot");
  fence_ = std::move(fence);
  member_.writes = writes.version;
  return result;
}

TransactionResult Membership::write(Transaction transaction) {
  std::string fence = std::exchange(fence_, "");
  transaction.if_value(keys_.live(settings_.host), fence).if_value(keys_.generation(), member_.generation);
  transaction.if_version_at_least(keys_.writes(), member_.writes);
  if (transaction.writes()) transaction.put(keys_.writes(), "");
  TransactionResult result = etcd_.run(transaction);
  if (!result.succeeded || result.revision < member_.revision)
    throw Unreachable("etcd no longer has this host's registration");
  member_.revision = result.revision;
  if (transaction.writes()) {
    ++member_.writes;
    result.steps.pop_back();
  }
  fence_ = std::move(fence);
  return result;
}

void Membership::take_clock_slot(const std::vector<KeyValue>& slots, FleetClock& clock, Transaction& writes) {
  std::vector<ClockRecord> others;
  std::optional<std::size_t> own;
  std::optional<std::size_t> vacant;
  Revision revision = 0;
  for (std::size_t slot = kClockSlots; slot-- > 0;) {
    const auto item = std::ranges::find(slots, keys_.clock(std::to_string(slot)), &KeyValue::key);
    if (item == slots.end()) {
      vacant = slot;
    } else if (auto reading = decode_if_readable<ClockRecord>(item->value);
               !reading || reading->host != settings_.host) {
      if (reading) others.push_back(std::move(*reading));
    } else {
      own = slot;
      revision = item->revision;
    }
  }
  clock.survey(others, Instant::now());
  // The first slot must not stay empty.
  const bool moves = vacant && (!own || *vacant == 0);
  slot_ = moves ? vacant : own;
  if (!slot_) return;
  const std::string key = keys_.clock(std::to_string(*slot_));
  Transaction claim;
  claim.if_revision(key, moves ? 0 : revision);
  claim.put(key, encode(ClockRecord{settings_.host, Instant::now().wall_ms, beat_period().count()}), lease_);
  if (moves && own) claim.erase(keys_.clock(std::to_string(*own)));
  writes.nest(claim);
}

std::int64_t Membership::beat(FleetClock& clock, HostRecord record) {
  etcd_.keep_alive(lease_);  // if it has ended, so has the live key, and the read fails
  const TransactionResult found =
      read(Transaction().list(keys_.clock(), "", kClockSlots).count(keys_.live()));
  Transaction writes;
  take_clock_slot(found.steps.at(0).items, clock, writes);
  record.instance = member_.instance;
  record.clock_skew_ms = clock.skew_ms(Instant::now());
  if (record != published_) writes.put(keys_.host(settings_.host), encode(record));
  if (writes.writes()) {
    const TransactionResult written = write(std::move(writes));
    if (slot_ && !written.steps.at(0).succeeded) slot_.reset();
  }
  published_ = std::move(record);
  if (std::chrono::steady_clock::now() - remembered_at_ >= kRememberEvery) remember();
  return found.steps.at(1).count;
}

}  // namespace allot::fleet
