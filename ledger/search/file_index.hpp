// Says which parts of one ledger file are worth decoding for a hold. It is made from the file alone, and has
// no name and no amount.
//
// A hold keeps its slot until it ends. So the next Ended or Extended of that slot is its own, and a block
// need only list the slots whose reserves came before the block.
#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <vector>

#include "ledger/log/scanner.hpp"
#include "ledger/quota/events.hpp"
#include "ledger/quota/sealing.hpp"

namespace allot::ledger {

// What a block can be asked for. These hashes are stored, so they never change.
struct IndexKey {
  static IndexKey of_hold(const RecordedId& id);  // a late charge; in a checkpoint, a live hold
  static IndexKey of_slot(std::uint32_t slot);    // the settlement or extension of an earlier block's hold
  static IndexKey of_quota(std::uint32_t quota);  // its opening
  static IndexKey of_clock();

  std::uint64_t hash;
};

// A run of whole frames that decodes in about a millisecond.
struct IndexBlock {
  struct Bounds {
    std::uint64_t begin = 0;  // offsets in the file
    std::uint64_t end = 0;
    std::uint64_t oldest_reserve_ms = UINT64_MAX;
    std::uint64_t newest_reserve_ms = 0;
  };

  [[nodiscard]] bool may_reserve(const RecordedId& id) const {
    return bounds.oldest_reserve_ms <= id.created_ms && id.created_ms <= bounds.newest_reserve_ms;
  }
  [[nodiscard]] bool may_have(IndexKey key) const;

  Bounds bounds;
  std::vector<std::uint64_t> filter;  // a Bloom filter
};

// The times are those in holds' ids. Reserves in the checkpoint do not count.
struct FileSummary {
  std::uint64_t oldest_reserve_ms = UINT64_MAX;
  std::uint64_t oldest_charge_ms = UINT64_MAX;
  std::int64_t wall_less_steady_ms = 0;  // at the file's start
};

using HeldSet = std::vector<std::uint64_t>;  // the sorted hashes of a checkpoint's live holds

// Cheap to copy, so it is extended as a copy while others read it.
struct FileIndex {
  // Takes in the checkpoint, and then further blocks for as long as `go_on` says and frames are whole.
  // Returns whether it came to the last whole frame. Throws log::Corrupt.
  bool extend(log::Scanner& file, const Keys& keys, absl::FunctionRef<bool()> go_on);
  [[nodiscard]] std::uint64_t end() const {
    return blocks.empty() ? sizeof(log::FileHeader) : blocks.back()->bounds.end;
  }

  FileSummary summary;
  std::shared_ptr<const HeldSet> held;  // null until the checkpoint is whole
  std::vector<std::shared_ptr<const IndexBlock>> blocks;
  bool last_block_is_short = false;
};

using VisitInFrame = absl::FunctionRef<void(const Event&, const log::Frame&)>;

// Throws log::Corrupt.
void read_block(log::Scanner& file, const IndexBlock& block, const Keys& keys, VisitInFrame visit);

}  // namespace allot::ledger
