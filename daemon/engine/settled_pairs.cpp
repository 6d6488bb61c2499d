// The bookkeeper's short way, for a reserve of one quota that is followed at once by its ending.
#include "daemon/engine/bookkeeper.hpp"

namespace allot::engine {
namespace {

constexpr unsigned kReserveWords = shm::kOperationWords + 2;
constexpr unsigned kEndingWords = shm::kOperationWords + 3;

}  // namespace

const shm::JournalWord* Bookkeeper::book_settled(const shm::JournalWord* words, const shm::JournalWord* end,
                                                 std::uint64_t tag) {
  if (parts_.windows.any_ended_by(context_.now.ms)) return words;
  const bool watched = parts_.recount.summing() || parts_.loans.any();
  while (end - words >= kReserveWords + kEndingWords) {
    const shm::JournalWord* const next = shm::EntryHead{words[0].peek()}.keyed()
                                             ? book_run<true, true>(words, end, tag)
                                         : watched ? book_run<false, true>(words, end, tag)
                                                   : book_run<false, false>(words, end, tag);
    if (std::exchange(words, next) == next) break;
  }
  return words;
}

// The pairs that name the same quota as the first. `Watched`: a recount or a loan may have to see each of
// them.
template <bool Keyed, bool Watched>
const shm::JournalWord* Bookkeeper::book_run(const shm::JournalWord* words, const shm::JournalWord* end,
                                             std::uint64_t tag) {
  constexpr unsigned kItem = shm::kOperationWords + (Keyed ? shm::kKeyWords : 0);
  const std::uint64_t target = words[kItem].peek();
  const shm::Item item = shm::Item::of(target, 0);
  const ledger::Books& books = context_.books;
  const unsigned reserve_words = kItem + 2 + item.shape.length();
  const unsigned pair_words = reserve_words + kEndingWords + item.shape.length();
  const auto won = [&](shm::EntryKind kind, unsigned size) {
    return shm::EntryHead::of(kind, size, 0, 1).with(shm::Result::won).with_tag(tag);
  };
  const auto reserve_head =
      static_cast<std::uint32_t>(won(shm::EntryKind::reserve, reserve_words).with_flags(Keyed, false).bits);
  if (static_cast<std::uint32_t>(words[0].peek()) != reserve_head || target != item.target() ||
      !books.fits(booked(item)))
    return words;
  // What a commit's head differs by from its reserve's, and a release's from a commit's.
  const std::uint64_t to_commit =
      reserve_head ^ won(shm::EntryKind::ending, pair_words - reserve_words).with(shm::State::committed).bits;
  constexpr std::uint64_t kToRelease =
      (static_cast<std::uint64_t>(shm::State::committed) ^ static_cast<std::uint64_t>(shm::State::released))
      << 5;

  const std::size_t slots = context_.segment.slots.size();
  const std::uint64_t now_ms = context_.now.ms;
  const bool any_holds = books.live_holds() != 0;
  ledger::Settled sum{.item = booked(item)};
  std::uint64_t count = 0;
  const auto start_run = [&] {
    if constexpr (Keyed)
      return std::monostate();
    else
      return context_.recorder.start_run((end - words) / (kReserveWords + kEndingWords));
  };
  for ([[maybe_unused]] auto run = start_run(); end - words >= pair_words; words += pair_words, ++count) {
    __builtin_prefetch(words + 128);
    __builtin_prefetch(words + 136);
    const shm::JournalWord* const ending = words + reserve_words;
    const shm::EntryHead head{words[0].peek()};
    const shm::Timing start{words[1].peek(), words[2].peek()};
    const shm::Timing finish{ending[1].peek(), ending[2].peek()};
    const std::uint64_t amount = words[kItem + 1].peek();
    const std::uint64_t used = ending[5].peek();
    const std::uint64_t unlike_commit = ending[0].peek() ^ head.bits ^ to_commit;
    const bool is_pair = static_cast<std::uint32_t>(head.bits) == reserve_head &&
                         words[kItem].peek() == target &&
                         (unlike_commit == 0 || (unlike_commit == kToRelease && used == 0)) &&
                         finish.generation() == start.generation();
    const bool is_sound = amount <= shm::kMaxAmount && used <= amount && start.time_ms() <= now_ms &&
                          start.ttl_ms() <= shm::kMaxTtlMs && head.slot() < slots &&
                          !(any_holds && books.hold(head.slot()) != nullptr);
    if (!is_pair || !is_sound) break;
    const auto node = static_cast<std::uint32_t>(Keyed ? words[shm::kOperationWords].peek() : 0);
    if (Keyed && (node >= context_.segment.key_nodes.size() || books.key_in_use(node))) break;
    if constexpr (Watched) {
      const shm::Item held{item.quota, item.shape, amount, item.shard};
      if (parts_.loans.any() &&
          !parts_.loans.admit_commit({item.quota, item.shape, sum.used + used}, sum.used + used))
        break;
      if (parts_.recount.summing()) {
        parts_.recount.count({held, 0, 0, words + kItem + 2}, true, true, {});
        parts_.recount.count({held, used, 0, ending + kEndingWords}, false, true, {});
      }
    }
    const std::uint64_t ended_ms = std::min(finish.time_ms(), now_ms);
    const ledger::Settled pair{{head.slot(), start.generation(), start.time_ms()},
                               start.ttl_ms(),
                               {item.quota, item.shape.bits, amount},
                               unlike_commit == 0 ? ledger::Ending::committed : ledger::Ending::released,
                               ended_ms,
                               used};
    if constexpr (Keyed) {
      const auto hash = [&](unsigned word) {
        return ledger::Hash{words[shm::kOperationWords + word].peek()};
      };
      shm::prefetch_to_write(&context_.segment.key_nodes[node] + 8);
      parts_.keys.on_grant(node);
      parts_.keys.on_ending(node, shared(pair.ending), pair.id.created_ms + pair.ttl_ms);
      context_.recorder.record_keyed(pair, {node, hash(1), hash(2), hash(3)});
    } else {
      run.add(pair);
    }
    sum.used += used;
    sum.ended_ms = std::max(sum.ended_ms, ended_ms);
  }
  if (count == 0) return words;
  context_.recorder.book_run(sum);
  parts_.activity.on_grants(item.quota, count);
  context_.tally.reserves += count;
  return words;
}

}  // namespace allot::engine
