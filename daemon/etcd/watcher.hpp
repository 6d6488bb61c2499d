#pragma once

#include <thread>

#include "daemon/etcd/etcd.hpp"

namespace allot::fleet {

// Follows the keys with one prefix, on a thread of its own, across lost connections and compactions.
class Watcher {
 public:
  // `on_put` is given each write after `from`, in order, or else `on_gap` is called in place of some.
  Watcher(Cluster& cluster, std::string prefix, Revision from, std::function<void(const KeyValue&)> on_put,
          std::function<void()> on_gap);
  ~Watcher();

  // Its connection may be dead without saying so.
  void reconnect() { etcd_.interrupt(); }

 private:
  void run(const std::stop_token& stop);
  bool take(const Json& message);

  Etcd etcd_;
  const std::string prefix_;
  const std::function<void(const KeyValue&)> on_put_;
  const std::function<void()> on_gap_;
  Revision seen_;
  std::atomic<bool> ended_ = false;
  std::jthread thread_;
};

}  // namespace allot::fleet
