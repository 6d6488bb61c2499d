// Moves identities from the projection's table to files, so that neither a start nor the memory pays for all
// that there have ever been. Files of like size are merged, a slice at a time, so there are few to look in.
//
// A file counts once the database names it. One that a crash left unnamed is removed at the next start.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "billing/store/database.hpp"
#include "billing/store/identity_file.hpp"

namespace allot::billing {

struct ArchivedIdentities {
  log::Position through = 0;  // they are those of all records before this
  std::map<std::int64_t, std::shared_ptr<const IdentityFile>> files;  // by number
};

// For the projection's thread, but for `snapshot`.
class IdentityArchive {
 public:
  IdentityArchive(std::filesystem::path folder, std::function<void()> give_way)
      : folder_(std::move(folder)), give_way_(std::move(give_way)) {}

  // Throws std::runtime_error if a file is missing or has another size.
  void open(Database& db);
  // Moves all that the table holds, which are the identities before `through`.
  void take(Database& db, log::Position through);
  // Does the share of merging that goes with this many new identities.
  void merge(Database& db, std::uint64_t added);

  std::shared_ptr<const ArchivedIdentities> snapshot() const;
  bool is_damaged() const;

 private:
  struct Source {
    std::int64_t number;
    std::shared_ptr<const IdentityFile> file;
    std::uint64_t slot = 0;
    std::optional<IdentityEntry> head;
  };
  struct Merge {
    std::int64_t number;
    std::array<Source, 2> sources;
    IdentityFileWriter writer;
  };

  std::filesystem::path path_of(std::int64_t number) const { return folder_ / std::to_string(number); }
  std::uint64_t seed_of(std::int64_t number) const {
    return seed_ + (static_cast<std::uint64_t>(number) << 40);
  }
  void remove_strays();
  void begin_merges();
  bool advance(Merge& merge, std::uint64_t entries);
  void finish(Database& db, Merge& merge);
  // Names the file in the database, in one transaction with `also`, which makes the same change to the state.
  void adopt(Database& db, std::int64_t number, std::uint64_t entries,
             const std::function<void(ArchivedIdentities&)>& also);
  void publish(ArchivedIdentities next);

  const std::filesystem::path folder_;
  const std::function<void()> give_way_;
  std::uint64_t seed_ = 0;
  std::int64_t last_number_ = 0;
  std::list<Merge> merges_;

  mutable std::mutex mutex_;
  std::shared_ptr<const ArchivedIdentities> state_ = std::make_shared<const ArchivedIdentities>();
};

// Shows the identities that are still in the table, a record at a time.
void each_recent_identity(Database& db,
                          const std::function<void(log::Position, std::span<const std::uint64_t>)>& visit);

}  // namespace allot::billing
