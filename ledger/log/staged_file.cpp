#include "ledger/log/staged_file.hpp"

#include <algorithm>
#include <utility>

namespace allot::log {
namespace {

std::string staged_path(const std::string& directory) { return directory + "/next.part"; }

}  // namespace

StagedFile::StagedFile(Disk& disk, const std::string& directory)
    : disk_(disk), file_(std::in_place, disk, staged_path(directory), Disk::Mode::create) {}

StagedFile::~StagedFile() {
  if (ticket_) disk_.wait(*ticket_);
  if (file_) disk_.remove(file_->path());
}

void StagedFile::remove_any(Disk& disk, const std::string& directory) { disk.remove(staged_path(directory)); }

void StagedFile::extend(Bytes so_far, std::size_t least) {
  constexpr std::size_t kMostAtOnce = 4 << 20;
  poll();
  if (ticket_ || has_failed_ || so_far.size() < written_ + least) return;
  // A copy, since the checkpoint may move as it grows.
  const Bytes piece = so_far.subspan(written_, std::min(so_far.size() - written_, kMostAtOnce));
  in_flight_.assign(piece.begin(), piece.end());
  ticket_ = disk_.start_write(file_->handle(), written_, in_flight_);
}

void StagedFile::poll() {
  if (const auto result = ticket_ ? disk_.poll(*ticket_) : std::nullopt) finish_write(*result);
}

File StagedFile::place(Bytes whole, std::span<const Range> changed, const std::string& path) {
  if (ticket_) finish_write(disk_.wait(*ticket_));
  for (const auto& [offset, bytes] : changed) {
    if (offset < written_) file_->write(offset, whole.subspan(offset, bytes));
  }
  file_->rename(path);
  return *std::exchange(file_, std::nullopt);
}

void StagedFile::finish_write(Disk::Result result) {
  ticket_.reset();
  has_failed_ = result <= 0;
  if (!has_failed_) written_ += result;
}

}  // namespace allot::log
