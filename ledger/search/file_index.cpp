#include "ledger/search/file_index.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <utility>

#include "ledger/quota/decoder.hpp"

namespace allot::ledger {
namespace {

constexpr std::size_t kEventsPerBlock = 16'384;
constexpr std::uint64_t kBytesPerBlock = 128 << 10;
// One block in 200 is then decoded in vain.
constexpr std::size_t kFilterBitsPerKey = 12;
constexpr unsigned kFilterProbes = 5;

// SplitMix64's finalizer.
std::uint64_t mix_bits(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58'476d'1ce4'e5b9;
  bits = (bits ^ bits >> 27) * 0x94d0'49bb'1331'11eb;
  return bits ^ bits >> 31;
}

std::uint64_t filter_bit(IndexKey key, unsigned probe, std::size_t words) {
  const auto spread = static_cast<std::uint32_t>(key.hash + probe * (key.hash >> 32));
  return spread * std::uint64_t{words * 64} >> 32;
}

// Nothing at the file's end, or at a frame that is still being written.
std::optional<log::Frame> next_whole_frame(log::Scanner& file) {
  std::optional<log::Frame> frame = file.next();
  if (frame || !file.proves_synced(file.position(), file.header().ledger_id)) return frame;
  frame = file.next();  // both the frame and its proof may have been written since
  if (!frame) throw file.corrupt();
  return frame;
}

void decode_frame(const log::Frame& frame, Unsealer& unsealer,
                  absl::FunctionRef<void(const Event&)> visit) try {
  if (frame.kind != log::FrameKind::seal) decode(unsealer.open(frame).payload, visit);
} catch (const BadEvent& bad) {
  throw log::Corrupt(frame, bad.what());
}

class BlockBuilder {
 public:
  explicit BlockBuilder(std::uint64_t begin) : bounds_{.begin = begin, .end = begin} {}

  void add(const Event& event) {
    ++events_;
    std::visit(
        Overloaded{[&](const Reserved& reserved) {
                     add_reserve(reserved.id);
                     own(reserved.id.slot);
                   },
                   [&](const Ended& ended) { add_slot(ended.slot); },
                   [&](const Extended& extended) { add_slot(extended.slot); },
                   [&](const Charged& charged) {
                     keys_.push_back(IndexKey::of_hold(charged.id));
                     oldest_charge_ms_ = std::min(oldest_charge_ms_, charged.id.created_ms);
                   },
                   [&](const QuotaOpened& opened) { keys_.push_back(IndexKey::of_quota(opened.quota)); },
                   [&](const ClockSet&) { keys_.push_back(IndexKey::of_clock()); }, [](const auto&) {}},
        event);
  }
  void end_frame(std::uint64_t end) { bounds_.end = end; }

  [[nodiscard]] bool is_empty() const { return bounds_.end == bounds_.begin; }
  [[nodiscard]] bool is_full() const {
    return events_ >= kEventsPerBlock || bounds_.end - bounds_.begin >= kBytesPerBlock;
  }

  void add_to(FileSummary& summary) const {
    summary.oldest_reserve_ms = std::min(summary.oldest_reserve_ms, bounds_.oldest_reserve_ms);
    summary.oldest_charge_ms = std::min(summary.oldest_charge_ms, oldest_charge_ms_);
  }
  [[nodiscard]] std::shared_ptr<const IndexBlock> block() const {
    std::vector<std::uint64_t> filter((keys_.size() * kFilterBitsPerKey + 63) / 64);
    for (const IndexKey key : keys_) {
      for (unsigned probe = 0; probe < kFilterProbes; ++probe) {
        const std::uint64_t bit = filter_bit(key, probe, filter.size());
        filter[bit / 64] |= std::uint64_t{1} << bit % 64;
      }
    }
    return std::make_shared<const IndexBlock>(IndexBlock{bounds_, std::move(filter)});
  }

 private:
  void add_reserve(const RecordedId& id) {
    bounds_.oldest_reserve_ms = std::min(bounds_.oldest_reserve_ms, id.created_ms);
    bounds_.newest_reserve_ms = std::max(bounds_.newest_reserve_ms, id.created_ms);
  }
  void add_slot(std::uint32_t slot) {
    if (own(slot)) keys_.push_back(IndexKey::of_slot(slot));
  }
  // False if it was already owned.
  bool own(std::uint32_t slot) {
    std::uint64_t& run = own_slots_[slot / 64];
    const std::uint64_t bit = std::uint64_t{1} << slot % 64;
    return (std::exchange(run, run | bit) & bit) == 0;
  }

  IndexBlock::Bounds bounds_;
  std::size_t events_ = 0;
  std::uint64_t oldest_charge_ms_ = UINT64_MAX;
  // Reserved in this block, or listed already. A bit for each, since slots are taken in runs.
  absl::flat_hash_map<std::uint32_t, std::uint64_t> own_slots_;
  std::vector<IndexKey> keys_;
};

// Each part is a block. It leaves `index` as it is unless the checkpoint is whole. A checkpoint ends with the
// last frames of the file before it, so a slot can have several holds in it, and only the last can be live.
void index_checkpoint(FileIndex& index, log::Scanner& file, Unsealer& unsealer) {
  FileIndex made;
  absl::flat_hash_map<std::uint32_t, IndexKey> live;  // by slot
  file.rewind();
  for (bool whole = file.number() == log::kFirstFileNumber; !whole;) {
    BlockBuilder builder(file.offset());
    const std::optional<log::Frame> frame = next_whole_frame(file);
    if (!frame) return;
    decode_frame(*frame, unsealer, [&](const Event& event) {
      builder.add(event);
      if (const auto* reserved = std::get_if<Reserved>(&event))
        live[reserved->id.slot] = IndexKey::of_hold(reserved->id);
      if (const auto* ended = std::get_if<Ended>(&event)) live.erase(ended->slot);
      if (const auto* charged = std::get_if<Charged>(&event))
        made.summary.oldest_charge_ms = std::min(made.summary.oldest_charge_ms, charged->id.created_ms);
      if (const auto* clock = std::get_if<ClockSet>(&event))
        made.summary.wall_less_steady_ms = clock->wall_less_steady_ms;
    });
    builder.end_frame(file.offset());
    made.blocks.push_back(builder.block());
    whole = frame->kind == log::FrameKind::checkpoint_last;
  }
  HeldSet held;
  for (const auto& [slot, key] : live) held.push_back(key.hash);
  std::ranges::sort(held);
  made.held = std::make_shared<const HeldSet>(std::move(held));
  index = std::move(made);
}

}  // namespace

IndexKey IndexKey::of_hold(const RecordedId& id) {
  return {mix_bits(mix_bits(std::uint64_t{id.slot} << 32 | id.generation) + id.created_ms)};
}
IndexKey IndexKey::of_slot(std::uint32_t slot) { return {mix_bits(std::uint64_t{1} << 32 | slot)}; }
IndexKey IndexKey::of_quota(std::uint32_t quota) { return {mix_bits(std::uint64_t{2} << 32 | quota)}; }
IndexKey IndexKey::of_clock() { return {mix_bits(std::uint64_t{3} << 32)}; }

bool IndexBlock::may_have(IndexKey key) const {
  for (unsigned probe = 0; probe < kFilterProbes && !filter.empty(); ++probe) {
    const std::uint64_t bit = filter_bit(key, probe, filter.size());
    if ((filter[bit / 64] >> bit % 64 & 1) == 0) return false;
  }
  return !filter.empty();
}

bool FileIndex::extend(log::Scanner& file, const Keys& keys, absl::FunctionRef<bool()> go_on) {
  Unsealer unsealer(keys);
  if (!held) index_checkpoint(*this, file, unsealer);
  if (!held || end() == file.size()) return true;
  while (go_on()) {
    // A short block is made again with what has come since, or a quiet ledger would get one for each look.
    const std::uint64_t begin = last_block_is_short ? blocks.back()->bounds.begin : end();
    if (file.offset() != begin && !file.jump(begin)) {
      if (!file.proves_synced(file.header().first_position + begin, file.header().ledger_id)) return true;
      if (!file.jump(begin)) throw log::Corrupt(file.path(), begin, "a frame's header is damaged or missing");
    }
    BlockBuilder builder(begin);
    while (const std::optional<log::Frame> frame =
               builder.is_full() ? std::nullopt : next_whole_frame(file)) {
      decode_frame(*frame, unsealer, [&](const Event& event) { builder.add(event); });
      builder.end_frame(file.offset());
    }
    if (builder.is_empty()) return true;
    if (last_block_is_short) blocks.pop_back();
    blocks.push_back(builder.block());
    builder.add_to(summary);
    last_block_is_short = !builder.is_full();
    if (last_block_is_short) return true;
  }
  return false;
}

void read_block(log::Scanner& file, const IndexBlock& block, const Keys& keys, VisitInFrame visit) {
  Unsealer unsealer(keys);
  if (!file.jump(block.bounds.begin))
    throw log::Corrupt(file.path(), block.bounds.begin, "a frame's header is damaged or missing");
  while (file.offset() < block.bounds.end) {
    const std::optional<log::Frame> frame = file.next();
    if (!frame) throw file.corrupt();
    decode_frame(*frame, unsealer, [&](const Event& event) { visit(event, *frame); });
  }
}

}  // namespace allot::ledger
