#include "daemon/metering_link/commit_log.hpp"

#include "ledger/quota/decoder.hpp"
#include "ledger/search/history.hpp"
#include "shm/layout/price.hpp"

namespace allot::server {
namespace {

using SpentItems = boost::container::static_vector<CommitLog::Spent, ledger::kMaxItems>;

template <class T>
T& grown_to(std::vector<T>& table, std::uint32_t index) {
  if (index >= ledger::kMaxTableEntries) throw ledger::BadEvent("an event names no quota or slot");
  if (index >= table.size()) table.resize(index + 1);
  return table[index];
}

}  // namespace

CommitLog::CommitLog(std::string directory, ledger::Keys keys)
    : reader_(std::move(directory)), unsealer_(std::move(keys)) {}

void CommitLog::skip_to(log::Position position) {
  ledger::read_up_to(reader_, position,
                     [this](const log::Frame& frame) { take(frame, [](auto, auto) {}, [](auto) {}); });
}

void CommitLog::read(log::Position limit, OnCommit on_commit, OnEviction before_eviction) {
  while (const std::optional<log::Frame> frame = reader_.next(limit)) {
    // A checkpoint ends with frames that the file before it has as well.
    frame->kind == log::FrameKind::data ? take(*frame, on_commit, before_eviction)
                                        : take(*frame, [](auto, auto) {}, [](auto) {});
  }
}

void CommitLog::take(const log::Frame& frame, OnCommit on_commit, OnEviction before_eviction) try {
  if (frame.kind != log::FrameKind::data && has_begun_) return;
  has_begun_ = frame.kind != log::FrameKind::checkpoint_part;
  const ledger::Overloaded take_event{
      [&](const ledger::Reserved& event) { begin_hold(event); },
      [&](const ledger::Ended& event) { end_hold(event, on_commit); },
      [&](const ledger::Consumed& event) {
        const Spent spent = all_of(event.item);
        on_commit({&spent, 1}, static_cast<std::int64_t>(event.time_ms) + wall_less_steady_ms_);
      },
      [&](const ledger::Charged& event) {
        SpentItems items;
        for (const ledger::RecordedItem& item : event.items) items.push_back(all_of(item));
        if (!items.empty()) on_commit({items.data(), items.size()}, frame.time_ms + wall_less_steady_ms_);
      },
      [&](const ledger::QuotaOpened& event) {
        grown_to(names_, event.quota) = event.name;
        grown_to(is_metered_price_, event.quota) = event.name.starts_with(shm::kBeforeMeteredQuota) ? 1 : 0;
      },
      [&](const ledger::QuotaEvicted& event) { before_eviction(event.quota); },
      [&](const ledger::ClockSet& event) { wall_less_steady_ms_ = event.wall_less_steady_ms; },
      [](const auto&) {},
  };
  ledger::decode(unsealer_.open(frame).payload,
                 [&](const ledger::Event& event) { std::visit(take_event, event); });
} catch (const ledger::BadEvent& bad) {
  throw log::Corrupt(frame, bad.what());
}

CommitLog::Spent CommitLog::all_of(const ledger::RecordedItem& item) const {
  if (item.quota >= names_.size()) throw ledger::BadEvent("an event names an unknown quota");
  return {item.quota, item.shape == 0, item.amount};
}

void CommitLog::begin_hold(const ledger::Reserved& event) {
  Hold& hold = grown_to(holds_, event.id.slot);
  hold.count = static_cast<std::uint8_t>(event.items.size());
  hold.usage = 0;
  for (std::size_t index = 0; index < hold.count; ++index) {
    const Spent item = all_of(event.items[index]);
    hold.quotas[index] = item.quota;
    hold.usage |= static_cast<unsigned>(item.is_usage) << index;
  }
}

void CommitLog::end_hold(const ledger::Ended& event, OnCommit on_commit) {
  Hold& hold = grown_to(holds_, event.slot);
  const std::size_t count = std::exchange(hold.count, 0);
  if (count == 0 || (!event.used.empty() && event.used.size() != count))
    throw ledger::BadEvent("a settlement does not fit any reservation");
  if (event.used.empty()) return;
  std::array<Spent, ledger::kMaxItems> items;
  for (std::size_t index = 0; index < count; ++index)
    items[index] = {hold.quotas[index], (hold.usage >> index & 1) != 0, event.used[index]};
  on_commit({items.data(), count}, static_cast<std::int64_t>(event.time_ms) + wall_less_steady_ms_);
}

}  // namespace allot::server
