#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ledger/disk/file.hpp"
#include "ledger/log/format.hpp"
#include "ledger/log/recover.hpp"
#include "ledger/log/staged_file.hpp"

namespace allot::log {

enum class Health { ok, out_of_space, failed };

// The start of a file, laid out and checksummed part by part so that a rotation has next to nothing left to
// do.
class Checkpoint {
 public:
  Checkpoint() = default;
  Checkpoint(const std::vector<std::vector<std::byte>>& parts) {
    for (const auto& part : parts) add(part);
  }

  void reserve(std::size_t bytes) { bytes_.reserve(bytes); }
  // Throws std::length_error past `kMaxPayloadBytes`.
  void add(Bytes part);

 private:
  friend class Writer;
  std::vector<std::byte> bytes_ = std::vector<std::byte>(sizeof(FileHeader));
  std::vector<FrameHeader> headers_;  // room is left for each in `bytes_`
};

// Appends frames from one thread, reading no clock. Only `flush` and the destructor wait for a sync. Making a
// file blocks briefly.
//
// 1. One write to the log's files is in flight at a time, in order, so a killed process leaves a prefix.
// 2. Syncs run beside the writes, across a rotation too, and cover only whole frames and whole checkpoints.
// 3. A frame's synced mark is true before the frame exists: every file and name below it is on disk.
// 4. durable() <= written() <= appended(). Seals are not counted, so the three are equal at rest.
class Writer {
 public:
  Writer(Disk& disk, WriterState state);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();  // Waits for the I/O in flight and drops what is queued.

  // Copies the payload and returns the frame's end. Throws std::length_error past `kMaxPayloadBytes`.
  // Frames queue while the disk is slow or full: the caller bounds `queued_bytes()`.
  // `then_sync` does what a `request_sync` afterwards would, and spares the sync a wait for the next poll.
  Position append(Bytes payload, std::int64_t time_ms, bool then_sync = false);
  // Writes ahead, `least` bytes or more at a time, a checkpoint that is still growing and that the next
  // `rotate` will be given.
  void stage(const Checkpoint& checkpoint, std::size_t least);
  // Begins a file with this checkpoint, which must reflect all that was appended, and requests a sync.
  // Returns the checkpoint's end. Appending may go on at once.
  Position rotate(Checkpoint checkpoint, std::int64_t time_ms);
  // Asks that all that was appended so far become durable. Requests made during a sync share the next one.
  void request_sync();
  // Takes completions and starts the I/O that they allow. Returns whether there were any.
  // With `is_append_due`, a new seal is left for the next append or poll, so that one write serves for both.
  // `durable()` still waits for that write.
  bool poll(bool is_append_due = false);
  // Tries again the write that found no space.
  void retry();
  // Blocks until all is durable (true), or until the disk is full or has failed.
  bool flush();

  Position appended() const { return tip_.content_end; }
  Position written() const { return written_; }  // Survives the process.
  Position durable() const { return durable_; }  // Survives the power.
  std::uint64_t queued_bytes() const { return tip_.end - written_end_; }
  std::uint64_t file_bytes() const { return tip_.end - tip_.file_position; }  // With those queued.
  Position file_position() const { return tip_.file_position; }
  bool is_syncing() const { return sync_ticket_.has_value(); }
  bool busy() const { return write_ticket_ || sync_ticket_; }  // Keep calling `poll` while it is.
  Health health() const { return health_; }
  const std::string& health_message() const { return health_message_; }

 private:
  // Whole frames that go to one file in one write.
  struct Batch {
    std::uint64_t file_number = 0;
    std::uint64_t offset = 0;
    std::vector<std::byte> bytes;
    std::size_t bytes_done = 0;
    Position content_end = 0;            // `written()` once it is out.
    Position sealed = 0;                 // `durable()` once it is out, if it holds a seal.
    std::unique_ptr<StagedFile> staged;  // Has its first bytes, but not the headers among them.
    std::vector<StagedFile::Range> headers;
  };
  // One group sync: each file with unsynced bytes, oldest first, then the directory if a name is new.
  struct SyncRound {
    Position end = 0;
    Position content_end = 0;
    std::size_t files_left = 0;
    bool directory_left = false;
    bool began_early = false;  // the sync in flight followed a write that fell short
  };

  Batch& open_batch();
  Batch& new_batch();
  void encode(Batch& batch, FrameKind kind, Bytes payload, std::int64_t time_ms);
  void place(FrameHeader& header, std::int64_t time_ms);
  void seal(Position content_end);
  void start_io();
  void start_write();
  bool create_file(Batch& batch);
  bool place_staged_file(Batch& batch);
  void finish_write(Disk::Result result);
  void begin_round(Position end, Position content_end);
  void start_sync();
  File& file_in_sync();
  void finish_sync(Disk::Result result, bool is_append_due);
  void stop_writing(int error, std::string message);
  void fail(std::string message);

  Disk& disk_;
  WriterState tip_;  // The log as it will be once the queue is written.
  File directory_;
  std::deque<File> files_;  // The last is being written; the others await their final sync.
  std::uint64_t open_file_number_;
  bool directory_changed_ = false;
  std::unique_ptr<StagedFile> staged_;

  std::deque<Batch> queue_;
  std::vector<std::vector<std::byte>> spare_buffers_;
  std::optional<Disk::Ticket> write_ticket_;
  std::optional<Disk::Ticket> sync_ticket_;
  std::optional<SyncRound> round_;

  Position written_;
  Position written_end_;   // Unlike `written_`, counts seals.
  Position sync_started_;  // The content that the latest round covers.
  Position sync_due_;      // The oldest request past that: later ones must not keep putting it off.
  Position sync_wanted_;   // The newest request.
  Position synced_end_;
  Position durable_;
  Health health_ = Health::ok;
  bool awaiting_retry_ = false;
  std::string health_message_;
};

}  // namespace allot::log
