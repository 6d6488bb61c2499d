// This host's place in etcd. For one thread.
//
// 1. Every write is conditional on the value of the host's live key, and each join changes that value. A
//    write whose outcome is unknown, or that an earlier process sent, cannot land after a later join.
// 2. A name belongs to one data folder until it is retired, and to one process while its lease lasts.
// 3. A host that finds etcd put back in time stops all lending for one lease, in which every host that is
//    connected reports again what it holds.
// 4. A host that remembers more sees that etcd's revision, or the count of the fleet's writes, has fallen.
// 5. Any host sees that `snapshot restore` has begun a new Raft log. Where only root may read its index, any
//    host sees the compacted revisions that `--bump-revision` leaves after the fleet's last write.
#pragma once

#include "daemon/etcd/etcd.hpp"
#include "daemon/fleet/clock.hpp"
#include "daemon/fleet/keys.hpp"

namespace allot::fleet {

class Membership {
 public:
  Membership(const config::FleetSettings& settings, Etcd& etcd, const std::filesystem::path& data_dir);

  // Returns whether etcd has lost what this host knew it to have. Throws if the name is taken.
  bool join();
  [[nodiscard]] bool joined() const { return !fence_.empty(); }
  void require_join() { fence_.clear(); }
  // Best effort, at shutdown.
  void leave();

  // After either has thrown, the host must join again.
  TransactionResult read(Transaction transaction);
  TransactionResult write(Transaction transaction);

  // Keeps the lease, takes part in the fleet's clock, and publishes `record`. Returns how many hosts live.
  std::int64_t beat(FleetClock& clock, HostRecord record);
  [[nodiscard]] std::chrono::milliseconds beat_period() const;

  // These are as of the last request.
  [[nodiscard]] bool recovering() const { return recovering_; }
  [[nodiscard]] Revision revision() const { return member_.revision; }
  // One host at a time has this, for chores.
  [[nodiscard]] bool has_first_slot() const { return slot_ == 0; }

 private:
  void check_name(const KeyValue& live, const KeyValue& host) const;
  bool has_skipped_ahead(const KeyValue& writes, Revision revision);
  std::optional<MemberStatus> ask_status();
  bool has_reconnected_to_new_log();
  void take_clock_slot(const std::vector<KeyValue>& slots, FleetClock& clock, Transaction& writes);
  void remember();

  const config::FleetSettings& settings_;
  Etcd& etcd_;
  const Keys keys_;
  const std::filesystem::path path_;
  MemberRecord member_;
  std::chrono::steady_clock::time_point remembered_at_;
  LiveRecord live_{random_name()};
  bool has_joined_ = false;
  std::string fence_;
  LeaseId lease_ = 0;
  HostRecord published_;
  std::optional<std::size_t> slot_;
  bool recovering_ = false;
  std::uint64_t checked_connections_ = 0;
  bool was_denied_status_ = false;
};

}  // namespace allot::fleet
