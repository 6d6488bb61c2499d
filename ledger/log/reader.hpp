#pragma once

#include <limits>
#include <optional>
#include <string>

#include "ledger/log/cursor.hpp"

namespace allot::log {

// Reads the retained files in order, checking each checksum, the chain, and that no file is missing. It takes
// no lock, is safe beside a live writer, and holds about one frame in memory.
//
// Calls throw Corrupt, UnsupportedVersion, Pruned, or std::system_error for failed I/O.
class Reader {
 public:
  // Starts at the oldest retained file. Throws if the directory holds no log.
  explicit Reader(std::string directory, Disk& disk = local_disk());

  // Goes to the first frame that begins at or after `position`.
  void seek(Position position);
  // Goes to the start of the file that holds `position`, and so to its checkpoint. If that is not
  // whole yet, goes to the file before.
  void seek_file(Position position);
  // Goes to the first retained frame whose time is at least `time_ms`, even if the clock has stepped back.
  void seek_time(std::int64_t time_ms);

  // The next frame, if it is whole and ends at or before `limit`. After nothing, call again to follow a
  // growing log. Pass the writer's `durable()` to see only what no crash can take back.
  std::optional<Frame> next(Position limit = std::numeric_limits<Position>::max());
  // The frame that begins exactly at `position`, without reading those before it. `next` goes on from there.
  Frame read_at(Position position);

  Position position() const { return cursor_.position(); }  // Where `seek` would resume this reader.
  // After `next` gave nothing with no limit: the bytes left over, a torn tail or a write in progress.
  std::uint64_t unread_bytes() const { return cursor_.unread_bytes(); }

 private:
  Cursor cursor_;
};

}  // namespace allot::log
