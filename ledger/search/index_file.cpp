#include "ledger/search/index_file.hpp"

#include <fmt/core.h>

#include <charconv>

namespace allot::ledger {
namespace {

// Its bounds and the length of its filter.
constexpr std::size_t kWordsBeforeFilter = 5;

std::string index_path(const std::string& folder, std::uint64_t number) {
  return fmt::format("{}/{:010}.idx", folder, number);
}

log::Bytes bytes_of_words(const std::vector<std::uint64_t>& words) { return std::as_bytes(std::span(words)); }

}  // namespace

std::optional<IndexFile> IndexFile::open(log::Disk& disk, const std::string& folder,
                                         const log::FileHeader& next) try {
  std::optional<log::File> file = log::File::open_if_present(disk, index_path(folder, next.number - 1));
  Header header;
  if (!file || file->read(0, std::as_writable_bytes(std::span(&header, 1))) != sizeof header)
    return std::nullopt;
  if (header.magic != Header().magic || header.version != Header().version ||
      header.checksum != log::own_checksum(header) || header.next_file_checksum != next.checksum)
    return std::nullopt;
  const std::uint64_t words = (file->size() - sizeof header) / sizeof(std::uint64_t);
  if (header.held.words > words || header.blocks.words != words - header.held.words) return std::nullopt;
  return IndexFile(std::move(*file), header);
} catch (const std::system_error&) {
  return std::nullopt;
}

void IndexFile::write(log::Disk& disk, const std::string& folder, const log::FileHeader& next,
                      const FileIndex& index) {
  Words blocks;
  for (const auto& block : index.blocks) {
    const auto& [begin, end, oldest_ms, newest_ms] = block->bounds;
    blocks.insert(blocks.end(), {begin, end, oldest_ms, newest_ms, block->filter.size()});
    blocks.insert(blocks.end(), block->filter.begin(), block->filter.end());
  }
  const log::Bytes held = bytes_of_words(*index.held);
  Header header{.next_file_checksum = next.checksum,
                .summary = index.summary,
                .held = {index.held->size(), log::checksum_of(held)},
                .blocks = {blocks.size(), log::checksum_of(bytes_of_words(blocks))}};
  header.checksum = log::own_checksum(header);
  if (const log::Disk::Result made = disk.make_directory(folder); made != -EEXIST)
    log::check_io(made, "make the directory", folder);
  // It is not synced, as its checksums show what a power cut leaves of it.
  log::File draft(disk, folder + "/draft", log::Disk::Mode::create);
  draft.write(0, log::bytes_of(header));
  draft.write(sizeof header, held);
  draft.write(sizeof header + held.size(), bytes_of_words(blocks));
  log::check_io(disk.rename(draft.path(), index_path(folder, next.number - 1)), "rename", draft.path());
}

void IndexFile::remove_before(log::Disk& disk, const std::string& folder, std::uint64_t oldest) {
  std::vector<std::string> names;
  disk.list(folder, names);
  for (const std::string& name : names) {
    std::uint64_t number = 0;
    std::from_chars(name.data(), name.data() + name.size(), number);
    if (number > 0 && number < oldest) disk.remove(index_path(folder, number));
  }
}

std::optional<IndexFile::Words> IndexFile::read(const Section& section, std::uint64_t offset) const {
  Words words(section.words);
  file_.read(offset, std::as_writable_bytes(std::span(words)));
  if (log::checksum_of(bytes_of_words(words)) != section.checksum) return std::nullopt;
  return words;
}

std::optional<FileIndex> IndexFile::whole() const {
  std::optional<HeldSet> live = held();
  const std::optional<Words> words =
      read(header_.blocks, sizeof header_ + header_.held.words * sizeof(std::uint64_t));
  if (!live || !words) return std::nullopt;
  FileIndex index{header_.summary, std::make_shared<const HeldSet>(std::move(*live))};
  for (std::span left(*words); !left.empty();) {
    if (left.size() < kWordsBeforeFilter || left[4] > left.size() - kWordsBeforeFilter) return std::nullopt;
    const std::span filter = left.subspan(kWordsBeforeFilter, left[4]);
    index.blocks.push_back(std::make_shared<const IndexBlock>(
        IndexBlock{{left[0], left[1], left[2], left[3]}, Words(filter.begin(), filter.end())}));
    left = left.subspan(kWordsBeforeFilter + filter.size());
  }
  return index;
}

}  // namespace allot::ledger
