// The dead letters, conflicts and waiting corrections that are not yet resolved, as the intake knows them:
// how much each producer has, and which corrections to try again when an event comes. For one thread.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "billing/ingest/set_aside.hpp"
#include "billing/store/identity_index.hpp"

namespace allot::billing {

// The log is never pruned, so these bound what a faulty producer can add to it.
inline constexpr std::size_t kMaxOpenBytes = 4 << 20;      // of each kind
inline constexpr std::size_t kMaxWaitingBytes = 64 << 20;  // a backfill may have many
inline constexpr std::int64_t kMaxRecordedRepeats = 10;

struct OpenItem {
  std::string actor;
  std::string kind;
  bool waiting = false;
  std::int64_t times = 1;
  std::size_t bytes = 0;  // of its records

  // Only of a correction that a later event may let in:
  std::string awaits;  // the id of the event that it corrects
  std::string text;
};

class OpenItems {
 public:
  explicit OpenItems(IdentityHasher hasher) : hasher_(hasher) {}

  void load(Projection& projection);
  // Follows a record of the log.
  void apply(const FactRecord& record);

  const OpenItem* find(const std::string& id) const;
  bool has_room_for(const OpenItem& item) const;
  void add(const std::string& id, OpenItem item);
  void resolve(const std::string& id, std::string_view state);

  // The ids of the corrections of the event with this hash, and of the waiting ones that have it themselves.
  std::vector<std::string> awaiting(std::uint64_t hash) const { return ids_under(by_original_, hash); }
  std::vector<std::string> waiting_as(std::uint64_t hash) const { return ids_under(by_identity_, hash); }
  std::vector<std::string> all_awaiting() const;

  // Changes since the last call are undone unless they were stored.
  void end_group(bool stored);

 private:
  using ByHash = std::unordered_multimap<std::uint64_t, std::string>;
  using ActorAndKind = std::tuple<std::string, std::string, bool>;

  static std::vector<std::string> ids_under(const ByHash& ids, std::uint64_t hash);
  void change(const std::string& id, std::optional<OpenItem> item);
  std::optional<OpenItem> exchange(const std::string& id, std::optional<OpenItem> item);
  void index(const std::string& id, const OpenItem& item, bool present);

  const IdentityHasher hasher_;
  EventParser parser_;
  std::unordered_map<std::string, OpenItem> items_;
  std::map<ActorAndKind, std::size_t> bytes_;
  ByHash by_original_;
  ByHash by_identity_;
  std::vector<std::pair<std::string, std::optional<OpenItem>>> undo_;
};

}  // namespace allot::billing
