#include "billing/ingest/open_items.hpp"

#include <nlohmann/json.hpp>

#include <ranges>

#include "billing/store/projection.hpp"

namespace allot::billing {
namespace {

OpenItem open_item_in(const FactRecord& record, const nlohmann::json& note) {
  OpenItem item{.actor = note.at("actor"),
                .kind = note.at("kind"),
                .waiting = note.value("state", "") == kWaiting,
                .bytes = record.tenant.size() + record.json.size() + record.attachment.size(),
                .awaits = note.value("awaits", "")};
  if (!item.awaits.empty()) item.text = record.attachment;
  return item;
}

}  // namespace

void OpenItems::load(Projection& projection) {
  for (Rows row =
           projection.db().query("SELECT tenant, id, times, position FROM set_aside INDEXED BY unresolved "
                                 "WHERE state IN ('open', 'waiting') ORDER BY position");
       row.next();) {
    const FactRecord& record = projection.read(row.text(0), row.number(3));
    OpenItem item = open_item_in(record, nlohmann::json::parse(record.json));
    item.times = row.number(2);
    item.bytes *= std::min(item.times, kMaxRecordedRepeats);
    exchange(std::string(row.text(1)), std::move(item));
  }
}

void OpenItems::apply(const FactRecord& record) {
  if (record.kind != RecordKind::set_aside && record.kind != RecordKind::resolution) return;
  const auto note = nlohmann::json::parse(record.json);
  if (record.kind == RecordKind::set_aside) {
    add(note.at("id"), open_item_in(record, note));
  } else {
    resolve(note.at("id"), note.at("state").get<std::string>());
  }
  end_group(true);
}

const OpenItem* OpenItems::find(const std::string& id) const {
  const auto found = items_.find(id);
  return found == items_.end() ? nullptr : &found->second;
}

bool OpenItems::has_room_for(const OpenItem& item) const {
  const auto used = bytes_.find({item.actor, item.kind, item.waiting});
  return used == bytes_.end() || used->second < (item.waiting ? kMaxWaitingBytes : kMaxOpenBytes);
}

void OpenItems::add(const std::string& id, OpenItem item) {
  if (const OpenItem* first = find(id)) {
    const std::size_t bytes = item.bytes;
    item = *first;
    item.bytes += bytes;
    ++item.times;
  }
  change(id, std::move(item));
}

void OpenItems::resolve(const std::string& id, std::string_view state) {
  if (state != kOpen && state != kWaiting) change(id, std::nullopt);
}

std::vector<std::string> OpenItems::ids_under(const ByHash& ids, std::uint64_t hash) {
  std::vector<std::string> found;
  for (auto [at, end] = ids.equal_range(hash); at != end; ++at) found.push_back(at->second);
  return found;
}

std::vector<std::string> OpenItems::all_awaiting() const {
  const auto ids = std::views::values(by_original_);
  return {ids.begin(), ids.end()};
}

void OpenItems::end_group(bool stored) {
  for (; !stored && !undo_.empty(); undo_.pop_back())
    exchange(undo_.back().first, std::move(undo_.back().second));
  undo_.clear();
}

void OpenItems::change(const std::string& id, std::optional<OpenItem> item) {
  undo_.emplace_back(id, exchange(id, std::move(item)));
}

std::optional<OpenItem> OpenItems::exchange(const std::string& id, std::optional<OpenItem> item) {
  std::optional<OpenItem> before;
  if (auto node = items_.extract(id)) index(id, before.emplace(std::move(node.mapped())), false);
  if (item) index(id, items_[id] = std::move(*item), true);
  return before;
}

void OpenItems::index(const std::string& id, const OpenItem& item, bool present) {
  std::size_t& bytes = bytes_[{item.actor, item.kind, item.waiting}];
  bytes = present ? bytes + item.bytes : bytes - item.bytes;
  if (item.awaits.empty()) return;
  const Event event = parser_.parse(item.text);
  const auto update = [&](ByHash& ids, std::string_view event_id) {
    const ByHash::value_type entry(hasher_.of_event(event.tenant, event.source, event_id), id);
    if (present) return void(ids.insert(entry));
    const auto [first, end] = ids.equal_range(entry.first);
    ids.erase(std::find(first, end, entry));
  };
  update(by_original_, item.awaits);
  if (item.waiting) update(by_identity_, event.id);
}

}  // namespace allot::billing
