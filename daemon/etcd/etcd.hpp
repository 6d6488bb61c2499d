// A client of etcd's v3 API, over its JSON gateway.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "daemon/etcd/transaction.hpp"
#include "daemon/http/client.hpp"

namespace allot::fleet {

using http::Unreachable;

// What all of a daemon's clients share.
struct Cluster {
  // Hosts start at different endpoints, which spreads them over the members.
  explicit Cluster(config::FleetSettings fleet)
      : settings(std::move(fleet)),
        endpoint(std::hash<std::string>()(settings.host) % settings.endpoints.size()) {}

  const config::FleetSettings settings;
  std::atomic<std::size_t> endpoint;  // the one to try first
  std::atomic<std::uint64_t> requests = 0;
  std::atomic<std::uint64_t> errors = 0;
  std::atomic<std::uint64_t> conflicts = 0;
};

// How far one member has come. It may be behind the others.
struct MemberStatus {
  Revision revision = 0;
  std::int64_t raft_index = 0;  // no lower than that of the entry that made the revision
};

// For one thread, but for `interrupt`. Each call throws if no endpoint answers.
//
// 1. Reads are linearizable.
// 2. A transaction that writes is sent to a second endpoint only if it cannot have reached the first.
class Etcd {
 public:
  Etcd(Cluster& cluster, std::chrono::milliseconds timeout);

  TransactionResult run(const Transaction& transaction);
  // A page at a time, so the items are not all of one moment.
  void for_each(const std::string& prefix, const std::function<void(const KeyValue&)>& visit);

  LeaseId grant(std::chrono::seconds ttl);
  // False if the lease has ended.
  bool keep_alive(LeaseId lease);
  void revoke(LeaseId lease);
  void compact(Revision revision);
  // `key` is any that the user may read.
  bool is_compacted(const std::string& key, Revision revision);
  // Empty if this etcd tells only the role root.
  std::optional<MemberStatus> status();
  [[nodiscard]] std::uint64_t times_connected() const;

  // Gives each message of a watch to `visit` until that returns false, or nothing comes for `patience`.
  void watch(const std::string& prefix, Revision from, std::chrono::milliseconds patience,
             const std::function<bool(const Json&)>& visit);
  // From any thread: breaks the request that is under way, if there is one.
  void interrupt();
  // Again and again, since an interrupt that comes just before a request is lost.
  void interrupt_until(const std::atomic<bool>& ended) {
    for (; !ended; std::this_thread::sleep_for(std::chrono::milliseconds(1))) interrupt();
  }

 private:
  using Failure = http::RequestFailed;
  using Receive = std::function<bool(std::string_view)>;

  Json call(const char* path, const std::string& request, bool repeatable);
  Json call_as_user(std::size_t endpoint, const char* path, const std::string& request);
  void authenticate(std::size_t endpoint);
  Json post(std::size_t endpoint, const char* path, const std::string& request);
  void send(std::size_t endpoint, const char* path, const std::string& request,
            std::chrono::milliseconds patience, const Receive& receive);
  std::string pass_over(std::size_t endpoint, const Failure& failure);

  Cluster& cluster_;
  const std::chrono::milliseconds timeout_;
  std::optional<std::string> token_;
  std::mutex mutex_;  // for `interrupt`'s use of `connections_`
  std::vector<std::unique_ptr<http::WebClient>> connections_;
};

}  // namespace allot::fleet
