#include "daemon/etcd/watcher.hpp"

#include <spdlog/spdlog.h>

#include "daemon/clock/sleep.hpp"

namespace allot::fleet {
namespace {

// A quiet watch is made again after this long, in case its member has gone without a word.
constexpr std::chrono::seconds kLongestSilence(60);
constexpr std::chrono::milliseconds kShortestWatchPause(20);
constexpr std::chrono::milliseconds kLongestWatchPause(1000);

}  // namespace

Watcher::Watcher(Cluster& cluster, std::string prefix, Revision from,
                 std::function<void(const KeyValue&)> on_put, std::function<void()> on_gap)
    : etcd_(cluster, cluster.settings.timeout),
      prefix_(std::move(prefix)),
      on_put_(std::move(on_put)),
      on_gap_(std::move(on_gap)),
      seen_(from),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

Watcher::~Watcher() {
  thread_.request_stop();
  etcd_.interrupt_until(ended_);
}

void Watcher::run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "allot-watch");
  for (std::chrono::milliseconds pause = kShortestWatchPause;;) {
    try {
      etcd_.watch(prefix_, seen_ + 1, kLongestSilence, [this](const Json& message) { return take(message); });
      pause = kShortestWatchPause;
    } catch (const std::exception& error) {
      spdlog::debug("cannot watch {}: {}", prefix_, error.what());
      pause = std::min(2 * pause, kLongestWatchPause);
    }
    if (!sleep_unless_stopped(stop, pause)) break;
  }
  ended_ = true;
}

bool Watcher::take(const Json& message) {
  const Revision compacted = number_in(message, "compact_revision");
  const Revision latest = number_in(message.value("header", Json::object()), "revision");
  // A store that was put back in time would be silent until it had passed `seen_` again.
  if (compacted != 0 || (message.value("created", false) && latest < seen_)) {
    seen_ = compacted != 0 ? compacted - 1 : latest;
    on_gap_();
    return false;
  }
  for (const Json& event : array_in(message, "events")) {
    const KeyValue item = KeyValue::from(event.at("kv"));
    seen_ = item.revision;
    if (event.value("type", "PUT") == "PUT") on_put_(item);
  }
  return !message.value("canceled", false);
}

}  // namespace allot::fleet
