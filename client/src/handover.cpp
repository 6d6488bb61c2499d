#include "client/src/handover.hpp"

#include <set>

#include "client/src/control.hpp"
#include "shm/layout/entry.hpp"
#include "shm/layout/hold_id.hpp"

namespace allot::detail {
namespace {

using nlohmann::json;
using shm::EntryKind;

constexpr std::size_t kSettlementsPerRequest = 500;

// Of a settlement or a consume. The digest lets the daemon check that a record still has the same name.
json items_of(const shm::Segment& segment, shm::EntryHead head, const shm::JournalWord* words) {
  const unsigned item_words = head.kind() == EntryKind::settlement ? 3 : 2;
  json items = json::array();
  for (unsigned at = shm::kOperationWords; items.size() < head.items() && at + item_words <= head.words();
       at += item_words) {
    const std::uint32_t quota = shm::Item::of(words[at].peek(), 0).quota;
    const std::uint64_t name = quota < segment.quota_extent() ? segment.records[quota].name.low.peek() : 0;
    items.push_back({quota, name, words[at + item_words - 1].peek()});
  }
  return items;
}

// A settlement that was taken over after its decision has won all the same, and its owner was told so.
bool has_won(const shm::Segment& segment, shm::EntryHead head, const shm::JournalWord* words,
             std::uint32_t journal, std::uint64_t number) {
  if (head.result() != shm::EntryResult::stopped) return head.result() == shm::EntryResult::won;
  if (head.kind() != EntryKind::settlement || head.slot() / shm::kBlockSize >= segment.slot_block_extent())
    return false;
  const shm::SlotWord word{segment.slots[head.slot()].word.load()};
  return word.generation() == shm::Timing{words[1].peek(), 0}.generation() && word.ended_by(journal, number);
}

// Returns false if the journal is damaged.
template <class Visit>
bool for_each_unwritten(const shm::Segment& segment, shm::Journal& journal, Visit visit) {
  const std::uint64_t end = journal.head.load();
  for (std::uint64_t position = journal.tail.load(); position < end;) {
    const std::uint16_t page = journal.page_at(position).peek();
    if (end - position > shm::kRingWords || page >= segment.pages.size()) return false;
    const shm::JournalWord* const words = &segment.pages[page][position % shm::kPageWords];
    const shm::EntryHead head{words[0].peek()};
    if (head.kind() == EntryKind::pad) {
      position = shm::page_end(position);
      continue;
    }
    if (head.words() < 2 || position + head.words() >= shm::page_end(position)) return false;
    position += head.words();
    visit(head, words, position);
  }
  return true;
}

}  // namespace

Unwritten read_unwritten(const shm::Segment& segment) {
  Unwritten found;
  std::set<std::uint32_t> reserved;
  std::set<std::uint32_t> ended;
  std::set<std::uint32_t> keyed;
  std::vector<std::tuple<std::uint32_t, std::size_t, std::uint32_t>> commits_at;  // journal, place, slot
  const std::uint32_t journals =
      std::min<std::uint32_t>(segment.header->journals_used.load(), segment.journal_extent());
  for (std::uint32_t journal = 0; journal < journals; ++journal) {
    const auto take = [&](shm::EntryHead head, const shm::JournalWord* words, std::uint64_t number) {
      if (!has_won(segment, head, words, journal, number)) return;
      if (head.keyed()) keyed.insert(head.slot());
      if (head.kind() == EntryKind::reserve) reserved.insert(head.slot());
      if (head.kind() == EntryKind::extend || head.keyed()) found.is_whole = false;
      if (head.kind() == EntryKind::consume)
        found.settlements[journal].push_back({{"number", number}, {"items", items_of(segment, head, words)}});
      if (head.kind() != EntryKind::settlement ||
          head.slot() / shm::kBlockSize >= segment.slot_block_extent())
        return;
      ended.insert(head.slot());
      if (head.settlement() == shm::SlotState::expired) return;  // the next daemon expires it again
      // A slot is not used again until its settlement has been written.
      const shm::HoldId id{head.slot(), shm::Timing{words[1].peek(), 0}.generation(),
                           shm::SlotStamp{segment.slots[head.slot()].stamp.load()}.created_ms()};
      const bool commits = head.settlement() == shm::SlotState::committed;
      if (commits) commits_at.emplace_back(journal, found.settlements[journal].size(), head.slot());
      found.settlements[journal].push_back(
          {{"number", number},
           {"id", shm::format_hold_id(id)},
           {"items", commits ? items_of(segment, head, words) : json::array()}});
    };
    if (!for_each_unwritten(segment, segment.journals[journal], take)) found.is_whole = false;
  }
  // Or a caller that repeats the call would be charged again.
  for (const auto& [journal, place, slot] : commits_at) {
    const shm::KeyClaim key = segment.slots[slot].key_claim();
    if (keyed.contains(slot)) found.settlements[journal][place]["key"] = {key.low, key.second_word()};
  }
  found.is_whole &= std::ranges::includes(ended, reserved);
  return found;
}

Handover hand_over(const ConnectOptions& options, std::uint64_t segment_id,
                   const std::function<Unwritten()>& unwritten) noexcept try {
  json request = {{"op", "hand_over"}, {"domain", options.domain}, {"segment", segment_id}};
  const auto is_passing = [](const json& reply) {
    return reply["status"] == "busy" || reply["status"] == "unavailable";
  };
  json reply = control::call(options.socket, request);
  if (is_passing(reply)) return Handover::no_daemon;
  if (reply["status"] != "ok") return Handover::partly_lost;
  if (reply["lost"] != true) return Handover::not_lost;

  auto [settlements, is_whole] = unwritten();
  for (const auto& [journal, all] : settlements) {
    request["lane"] = journal;
    for (std::span rest(all); !rest.empty();) {
      const std::span batch = rest.first(std::min(rest.size(), kSettlementsPerRequest));
      rest = rest.subspan(batch.size());
      request["endings"] = json::array_t(batch.begin(), batch.end());
      reply = control::call(options.socket, request);
      if (is_passing(reply)) return Handover::no_daemon;
      is_whole &= reply.value("whole", false);
    }
  }
  return is_whole ? Handover::booked : Handover::partly_lost;
} catch (const std::exception&) {
  return Handover::no_daemon;
}

}  // namespace allot::detail
