// The stored index of a ledger file that is complete, as docs/internals/ledger-format.md gives it. It is only
// a cache: one that is missing, damaged, of another version or of other bytes reads as nothing, and is made
// again.
#pragma once

#include "ledger/search/file_index.hpp"

namespace allot::ledger {

class IndexFile {
 public:
  // `next` heads the file after the one that is indexed. Its checksum covers the whole hash chain before it.
  static std::optional<IndexFile> open(log::Disk& disk, const std::string& folder,
                                       const log::FileHeader& next);
  static void write(log::Disk& disk, const std::string& folder, const log::FileHeader& next,
                    const FileIndex& index);
  // Those of files before `oldest`.
  static void remove_before(log::Disk& disk, const std::string& folder, std::uint64_t oldest);

  [[nodiscard]] const FileSummary& summary() const { return header_.summary; }
  [[nodiscard]] std::optional<HeldSet> held() const { return read(header_.held, sizeof header_); }
  [[nodiscard]] std::optional<FileIndex> whole() const;

 private:
  using Words = std::vector<std::uint64_t>;
  struct Section {
    std::uint64_t words = 0;
    std::uint64_t checksum = 0;
  };
  struct Header {
    std::array<char, 8> magic{'A', 'L', 'L', 'O', 'T', 'I', 'D', 'X'};
    std::uint64_t version = 1;
    std::uint64_t next_file_checksum = 0;
    FileSummary summary;
    Section held;
    Section blocks;
    std::uint64_t checksum = 0;
  };
  static_assert(sizeof(Header) == 88 && std::has_unique_object_representations_v<Header>);

  IndexFile(log::File file, const Header& header) : file_(std::move(file)), header_(header) {}
  [[nodiscard]] std::optional<Words> read(const Section& section, std::uint64_t offset) const;

  log::File file_;
  Header header_;
};

}  // namespace allot::ledger
