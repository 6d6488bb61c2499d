// The file in which a data directory's segment lives. It outlasts the daemon, so that clients can too.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "daemon/engine/tables/growth.hpp"
#include "daemon/runtime/fault_guard.hpp"
#include "shm/layout/mapping.hpp"

namespace allot::core {

class SegmentFile : public engine::Backing {
 public:
  static std::filesystem::path path_for(const std::filesystem::path& folder,
                                        const std::filesystem::path& data_dir);

  // Null if there is none. Throws shm::BadSegment if it is damaged, of another layout, or not this user's.
  static std::unique_ptr<SegmentFile> open(const std::filesystem::path& path);
  // With no memory behind it yet. Throws, naming the cause.
  static std::unique_ptr<SegmentFile> create(const std::filesystem::path& path,
                                             const shm::Identity& identity);
  // Unlinks whatever is there, and frees its memory if the next segment might not fit beside it.
  static void discard(const std::filesystem::path& path, const shm::Geometry& next);

  static void shrink(const shm::Descriptor& file, const shm::Geometry& next);

  SegmentFile(shm::Descriptor file, const shm::Identity& identity);

  bool allocate(std::span<const std::span<std::byte>> parts) override;
  [[nodiscard]] std::uint64_t allocated_bytes() const override { return allocated_bytes_; }
  [[nodiscard]] std::uint64_t free_bytes() const override;

  [[nodiscard]] const shm::Segment& segment() const { return mapping_.segment(); }
  [[nodiscard]] const shm::Descriptor& file() const { return file_; }
  // Another open file on the same segment, for a client.
  [[nodiscard]] shm::Descriptor reopen() const;
  // Why a segment of this geometry could not replace this one, if so.
  [[nodiscard]] std::optional<std::string> lack_of_room(const shm::Geometry& next) const;
  // What a client has done to the file through its descriptor, if anything.
  [[nodiscard]] std::optional<std::string> harm() const;
  // Gives it its own length again, which frees what was added and saves clients from SIGBUS.
  void restore_length() const;

 private:
  shm::Descriptor file_;
  shm::Mapping mapping_;
  FaultGuard guard_;
  std::uint64_t allocated_bytes_;  // by this daemon, or before it
};

}  // namespace allot::core
