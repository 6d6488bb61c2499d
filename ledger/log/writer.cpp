#include "ledger/log/writer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>
#include <tuple>
#include <utility>

#include "ledger/log/format.hpp"

namespace allot::log {
namespace {

constexpr std::size_t kFullBatchBytes = 1 << 20;
constexpr std::size_t kMaxSpareBuffers = 3;
constexpr std::size_t kMaxSpareBufferBytes = 4 << 20;

void check_payload_size(std::size_t bytes) {
  if (bytes <= kMaxPayloadBytes) return;
  throw std::length_error(
      fmt::format("a frame of {} bytes is past the limit of {}", bytes, kMaxPayloadBytes));
}

// Shortages that can pass, and that leave what is already written as it was.
bool is_shortage(int error) {
  return error == ENOSPC || error == EDQUOT || error == EFBIG || error == EMFILE || error == ENFILE ||
         error == ENOMEM;
}

std::string describe_failure(std::string_view verb, const File& file, Disk::Result result) {
  return fmt::format("cannot {} {}: {}", verb, file.path(),
                     std::generic_category().message(static_cast<int>(-result)));
}

FrameHeader header_for(FrameKind kind, Bytes payload) {
  return {.kind = kind,
          .payload_bytes = static_cast<std::uint32_t>(payload.size()),
          .payload_checksum = checksum_of(payload)};
}

}  // namespace

void Checkpoint::add(Bytes part) {
  check_payload_size(part.size());
  headers_.push_back(header_for(FrameKind::checkpoint_part, part));
  bytes_.resize(bytes_.size() + sizeof(FrameHeader));
  bytes_.insert(bytes_.end(), part.begin(), part.end());
}

Writer::Writer(Disk& disk, WriterState state)
    : disk_(disk),
      tip_(std::move(state)),
      directory_(disk, tip_.directory, Disk::Mode::directory),
      open_file_number_(tip_.file_number),
      written_(tip_.content_end),
      written_end_(tip_.end),
      sync_started_(tip_.content_end),
      sync_due_(tip_.content_end),
      sync_wanted_(tip_.content_end),
      synced_end_(tip_.end),
      durable_(tip_.content_end) {
  files_.emplace_back(disk, file_path(tip_.directory, tip_.file_number), Disk::Mode::write);
  StagedFile::remove_any(disk, tip_.directory);
  if (tip_.needs_seal) seal(tip_.content_end);
  start_io();
}

Writer::~Writer() {
  if (write_ticket_) disk_.wait(*write_ticket_);
  if (sync_ticket_) disk_.wait(*sync_ticket_);
}

Position Writer::append(Bytes payload, std::int64_t time_ms, bool then_sync) {
  check_payload_size(payload.size());
  encode(open_batch(), FrameKind::data, payload, time_ms);
  then_sync ? request_sync() : start_write();
  return appended();
}

void Writer::stage(const Checkpoint& checkpoint, std::size_t least) {
  // A rotation that is still queued may own the staged name.
  if (!staged_ && checkpoint.bytes_.size() >= least && open_file_number_ == tip_.file_number) {
    try {
      staged_ = std::make_unique<StagedFile>(disk_, tip_.directory);
    } catch (const std::system_error&) {
      return;  // The rotation then writes it all, and reports the fault if that lasts.
    }
  }
  if (staged_) staged_->extend(checkpoint.bytes_, least);
}

// The header and the checkpoint share a batch, so that no sync can end between them.
Position Writer::rotate(Checkpoint checkpoint, std::int64_t time_ms) {
  if (checkpoint.headers_.empty()) checkpoint.add({});
  checkpoint.headers_.back().kind = FrameKind::checkpoint_last;
  FileHeader header{.ledger_id = tip_.ledger_id,
                    .number = ++tip_.file_number,
                    .first_position = tip_.end,
                    .first_time_ms = time_ms,
                    .latest_earlier_time_ms = tip_.latest_time_ms,
                    .previous_checksum = tip_.last_checksum};
  tip_.last_checksum = header.checksum = own_checksum(header);
  tip_.file_position = tip_.end;
  Batch& batch = new_batch();
  batch.bytes = std::move(checkpoint.bytes_);
  std::ranges::copy(bytes_of(header), batch.bytes.begin());
  batch.staged = std::move(staged_);
  batch.headers.push_back({0, sizeof header});
  tip_.end += sizeof header;
  for (FrameHeader& part : checkpoint.headers_) {
    std::byte* const start = batch.bytes.data() + file_bytes();
    batch.headers.push_back({file_bytes(), sizeof part});
    place(part, time_ms);
    std::ranges::copy(bytes_of(part), start);
  }
  batch.content_end = tip_.content_end;
  request_sync();
  return appended();
}

void Writer::request_sync() {
  sync_wanted_ = appended();
  if (sync_due_ <= sync_started_) sync_due_ = sync_wanted_;
  start_io();
}

bool Writer::poll(bool is_append_due) {
  if (staged_) staged_->poll();
  start_write();
  for (bool progressed = false;; progressed = true) {
    // What a linked sync is worth depends on the write before it.
    const bool may_take_sync = sync_ticket_ && (!write_ticket_ || round_->end <= written_end_);
    if (const auto wrote = write_ticket_ ? disk_.poll(*write_ticket_) : std::nullopt) {
      finish_write(*wrote);
    } else if (const auto synced = may_take_sync ? disk_.poll(*sync_ticket_) : std::nullopt) {
      finish_sync(*synced, is_append_due);
    } else {
      return progressed;
    }
  }
}

void Writer::retry() {
  awaiting_retry_ = false;
  start_io();
}

bool Writer::flush() {
  request_sync();
  retry();
  while (busy()) {
    if (write_ticket_) {
      finish_write(disk_.wait(*write_ticket_));
    } else {
      finish_sync(disk_.wait(*sync_ticket_), false);
    }
  }
  return health_ != Health::failed && durable_ == appended();
}

Writer::Batch& Writer::open_batch() {
  const bool last_is_in_flight = queue_.size() == 1 && write_ticket_;
  if (queue_.empty() || last_is_in_flight || queue_.back().bytes.size() >= kFullBatchBytes)
    return new_batch();
  return queue_.back();
}

Writer::Batch& Writer::new_batch() {
  Batch& batch = queue_.emplace_back(Batch{.file_number = tip_.file_number, .offset = file_bytes()});
  if (!spare_buffers_.empty()) {
    batch.bytes = std::move(spare_buffers_.back());
    batch.bytes.clear();
    spare_buffers_.pop_back();
  }
  return batch;
}

void Writer::encode(Batch& batch, FrameKind kind, Bytes payload, std::int64_t time_ms) {
  FrameHeader header = header_for(kind, payload);
  place(header, time_ms);
  batch.bytes.insert(batch.bytes.end(), bytes_of(header).begin(), bytes_of(header).end());
  batch.bytes.insert(batch.bytes.end(), payload.begin(), payload.end());
  batch.content_end = tip_.content_end;
}

// Completes the header of the frame that comes next, and moves the tip past it.
void Writer::place(FrameHeader& header, std::int64_t time_ms) {
  header.time_ms = time_ms;
  header.synced = synced_end_;
  header.previous_checksum = tip_.last_checksum;
  tip_.last_checksum = header.checksum =
      checksum_of(header, {tip_.ledger_id, tip_.file_number, file_bytes()});
  tip_.end += header.frame_bytes();
  if (header.kind == FrameKind::seal) return;
  tip_.content_end = tip_.end;
  tip_.last_time_ms = time_ms;
  tip_.latest_time_ms = std::max(tip_.latest_time_ms, time_ms);
}

// Without a later frame to say that they were synced, damage to the last frames would pass for a torn tail.
void Writer::seal(Position content_end) {
  Batch& batch = open_batch();
  encode(batch, FrameKind::seal, {}, tip_.last_time_ms);
  batch.sealed = content_end;
}

void Writer::start_io() {
  start_write();
  start_sync();
}

void Writer::start_write() {
  if (write_ticket_ || queue_.empty() || awaiting_retry_ || health_ == Health::failed) return;
  Batch& batch = queue_.front();
  if (batch.file_number != open_file_number_ && !create_file(batch)) return;
  const Disk::Handle file = files_.back().handle();
  const std::uint64_t offset = batch.offset + batch.bytes_done;
  const Bytes bytes = Bytes(batch.bytes).subspan(batch.bytes_done);
  const bool sync_awaits_it = written_ < sync_due_ && sync_due_ <= batch.content_end;
  if (sync_awaits_it && !round_ && files_.size() == 1) {
    begin_round(written_end_ + batch.bytes.size(), batch.content_end);
    std::tie(write_ticket_, sync_ticket_) = disk_.start_write_and_sync(file, offset, bytes);
  } else {
    write_ticket_ = disk_.start_write(file, offset, bytes);
  }
}

bool Writer::create_file(Batch& batch) {
  try {
    if (!place_staged_file(batch))
      files_.emplace_back(disk_, file_path(tip_.directory, batch.file_number), Disk::Mode::create);
  } catch (const std::system_error& error) {
    stop_writing(error.code().value(), error.what());
    return false;
  }
  open_file_number_ = batch.file_number;
  directory_changed_ = true;
  return true;
}

bool Writer::place_staged_file(Batch& batch) try {
  const std::unique_ptr<StagedFile> staged = std::move(batch.staged);
  if (!staged) return false;
  files_.push_back(staged->place(batch.bytes, batch.headers, file_path(tip_.directory, batch.file_number)));
  // The last byte is always written again, since a write of nothing would pass for a full disk.
  batch.bytes_done = std::min(staged->written(), batch.bytes.size() - 1);
  return true;
} catch (const std::system_error&) {
  return false;
}

void Writer::finish_write(Disk::Result result) {
  write_ticket_.reset();
  Batch& batch = queue_.front();
  if (result == 0) result = -ENOSPC;
  if (result > 0) {
    batch.bytes_done += result;
  } else if (result != -EINTR && result != -EAGAIN && result != -ECANCELED) {
    stop_writing(static_cast<int>(-result), describe_failure("write", files_.back(), result));
  }
  if (batch.bytes_done == batch.bytes.size()) {
    written_end_ += batch.bytes.size();
    written_ = batch.content_end;
    durable_ = std::max(durable_, batch.sealed);
    if (spare_buffers_.size() < kMaxSpareBuffers && batch.bytes.capacity() <= kMaxSpareBufferBytes) {
      spare_buffers_.push_back(std::move(batch.bytes));
    }
    queue_.pop_front();
    if (health_ == Health::out_of_space) {
      health_ = Health::ok;
      health_message_.clear();
    }
  } else if (sync_ticket_ && written_end_ < round_->end) {
    round_->began_early = true;
  }
  start_io();
}

void Writer::begin_round(Position end, Position content_end) {
  round_ = SyncRound{end, content_end, files_.size(), std::exchange(directory_changed_, false)};
  sync_started_ = content_end;
  sync_due_ = sync_wanted_;
}

void Writer::start_sync() {
  if (sync_ticket_ || health_ == Health::failed) return;
  if (!round_ && sync_started_ < sync_due_ && sync_due_ <= written_) begin_round(written_end_, written_);
  if (round_ && round_->end <= written_end_) sync_ticket_ = disk_.start_sync(file_in_sync().handle());
}

File& Writer::file_in_sync() { return round_->files_left > 0 ? files_.front() : directory_; }

void Writer::finish_sync(Disk::Result result, bool is_append_due) {
  sync_ticket_.reset();
  const bool began_early = std::exchange(round_->began_early, false);
  // io_uring cancels work that has not begun when the thread that submitted it ends. No other error can be
  // retried: the kernel has dropped the pages, and a second fdatasync would succeed.
  if (result == -ECANCELED) return start_io();
  if (result < 0) return fail(describe_failure("sync", file_in_sync(), result));
  if (began_early) return start_io();
  if (round_->files_left == 0) {
    round_->directory_left = false;
  } else if (--round_->files_left > 0) {
    files_.pop_front();
  }
  if (round_->files_left == 0 && !round_->directory_left) {
    synced_end_ = round_->end;
    seal(round_->content_end);
    round_.reset();
  }
  if (!is_append_due) start_write();
  start_sync();
}

void Writer::stop_writing(int error, std::string message) {
  if (!is_shortage(error) || health_ == Health::failed) return fail(std::move(message));
  staged_.reset();  // Its space may be enough for the frames.
  health_ = Health::out_of_space;
  health_message_ = std::move(message);
  awaiting_retry_ = true;
}

void Writer::fail(std::string message) {
  if (health_ != Health::failed) health_message_ = std::move(message);
  health_ = Health::failed;
}

}  // namespace allot::log
