#include "billing/store/identity_file.hpp"

#include <sys/mman.h>
#include <xxhash.h>

#include "billing/store/database.hpp"

namespace allot::billing {
namespace {

constexpr std::uint64_t kMeanEntriesPerBlock = 7;
constexpr std::size_t kBlocksPerWrite = 2048;

std::uint64_t home_blocks(std::uint64_t entries) { return entries / kMeanEntriesPerBlock + 1; }

std::uint64_t home_block(std::uint64_t hash, std::uint64_t entries) {
  return ((hash >> 32) * home_blocks(entries)) >> 32;
}

std::uint64_t checksum_of(const IdentityBlock& block, std::uint64_t seed) {
  return XXH3_64bits_withSeed(&block, offsetof(IdentityBlock, checksum), seed);
}

}  // namespace

IdentityEntry IdentityBlock::at(std::size_t slot) const {
  return IdentityEntry::of(hashes[slot], (hashes[slot] & 0xffff) << 32 | records[slot]);
}

IdentityFile::IdentityFile(const std::filesystem::path& path, std::uint64_t seed, std::uint64_t entries)
    : seed_(seed), entries_(entries) {
  const std::size_t blocks = std::filesystem::file_size(path) / sizeof(IdentityBlock);
  if (blocks < home_blocks(entries)) throw DatabaseError(path.string() + " is cut short");
  const log::File file(log::local_disk(), path, log::Disk::Mode::read);
  void* const mapped = mmap(nullptr, blocks * sizeof(IdentityBlock), PROT_READ, MAP_SHARED, file.handle(), 0);
  if (mapped == MAP_FAILED) log::check_io(-errno, "map", path.native());
  blocks_ = {static_cast<const IdentityBlock*>(mapped), blocks};
}

IdentityFile::~IdentityFile() { munmap(const_cast<IdentityBlock*>(blocks_.data()), bytes()); }

const IdentityBlock& IdentityFile::checked(std::uint64_t block) const {
  if (blocks_[block].checksum == checksum_of(blocks_[block], seed_ + block)) return blocks_[block];
  damaged_ = true;
  throw DatabaseError("the billing projection's index of event ids is damaged");
}

void IdentityFile::find(std::uint64_t hash, std::vector<log::Position>& records) const {
  const std::uint64_t sought = IdentityEntry::of(hash, 0).hash;
  for (std::uint64_t number = home_block(sought, entries_); number < blocks_.size(); ++number) {
    const IdentityBlock& block = checked(number);
    for (std::size_t slot = 0; slot < IdentityBlock::kEntries; ++slot) {
      const IdentityEntry entry = block.at(slot);
      if (entry.record == 0 || entry.hash > sought) return;
      if (entry.hash == sought) records.push_back(entry.record);
    }
  }
}

std::optional<IdentityEntry> IdentityFile::next(std::uint64_t& slot) const {
  while (slot < blocks_.size() * IdentityBlock::kEntries) {
    const std::uint64_t number = slot / IdentityBlock::kEntries;
    const std::size_t within = slot++ % IdentityBlock::kEntries;
    const IdentityEntry entry = (within == 0 ? checked(number) : blocks_[number]).at(within);
    if (entry.record != 0) return entry;
  }
  return std::nullopt;
}

IdentityFileWriter::IdentityFileWriter(const std::filesystem::path& path, std::uint64_t seed,
                                       std::uint64_t entries)
    : file_(log::local_disk(), path, log::Disk::Mode::create), seed_(seed), entries_(entries) {}

void IdentityFileWriter::add(IdentityEntry entry) {
  while (used_ == IdentityBlock::kEntries || ended_ < home_block(entry.hash, entries_)) end_block();
  block_.hashes[used_] = entry.hash | entry.record >> 32;
  block_.records[used_++] = static_cast<std::uint32_t>(entry.record);
}

void IdentityFileWriter::end_block() {
  block_.checksum = checksum_of(block_, seed_ + ended_++);
  unwritten_.push_back(std::exchange(block_, {}));
  used_ = 0;
  if (unwritten_.size() == kBlocksPerWrite) flush();
}

void IdentityFileWriter::flush() {
  file_.write((ended_ - unwritten_.size()) * sizeof(IdentityBlock), std::as_bytes(std::span(unwritten_)));
  unwritten_.clear();
}

void IdentityFileWriter::finish() {
  while (used_ != 0 || ended_ < home_blocks(entries_)) end_block();
  flush();
  file_.sync();
}

}  // namespace allot::billing
