#include "billing/store/identity_archive.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>

namespace allot::billing {
namespace {

// A merge is then over before the next two files of its size are there.
constexpr std::uint64_t kMergedPerNewIdentity = 4;
constexpr std::uint64_t kEntriesPerPause = 1024;

}  // namespace

void each_recent_identity(Database& db,
                          const std::function<void(log::Position, std::span<const std::uint64_t>)>& visit) {
  std::vector<std::uint64_t> hashes;
  for (Rows row = db.query("SELECT position, hashes FROM identities"); row.next();) {
    const std::string_view bytes = row.text(1);
    hashes.resize(bytes.size() / sizeof(std::uint64_t));
    std::memcpy(hashes.data(), bytes.data(), hashes.size() * sizeof(std::uint64_t));
    visit(row.number(0), hashes);
  }
}

void IdentityArchive::open(Database& db) {
  merges_.clear();
  seed_ = db.number("SELECT identity_seed FROM progress");
  ArchivedIdentities found{static_cast<log::Position>(db.number("SELECT archived_through FROM progress"))};
  for (Rows row = db.query("SELECT number, entries, bytes FROM identity_files"); row.next();) {
    const std::int64_t number = row.number(0);
    const auto file = std::make_shared<const IdentityFile>(path_of(number), seed_of(number), row.number(1));
    if (std::cmp_not_equal(file->bytes(), row.number(2)))
      throw DatabaseError(path_of(number).string() + " has another size");
    found.files[number] = file;
    last_number_ = std::max(last_number_, number);
  }
  publish(std::move(found));
  remove_strays();
}

void IdentityArchive::remove_strays() {
  if (!std::filesystem::exists(folder_)) return;
  std::set<std::filesystem::path> strays(std::filesystem::directory_iterator(folder_), {});
  for (const auto& [number, file] : state_->files) strays.erase(path_of(number));
  for (const Merge& merge : merges_) strays.erase(path_of(merge.number));
  for (const std::filesystem::path& path : strays) std::filesystem::remove(path);
}

void IdentityArchive::take(Database& db, log::Position through) {
  std::vector<IdentityEntry> entries;
  each_recent_identity(db, [&](log::Position record, std::span<const std::uint64_t> hashes) {
    for (const std::uint64_t hash : hashes) entries.push_back(IdentityEntry::of(hash, record));
    give_way_();
  });
  // In parts, so that it can give way.
  const std::function<void(std::span<IdentityEntry>, int)> sort = [&](std::span<IdentityEntry> part,
                                                                      int bit) {
    give_way_();
    if (part.size() <= kEntriesPerPause || bit < 16) return void(std::ranges::sort(part));
    const auto high =
        std::ranges::partition(part, [&](IdentityEntry entry) { return (entry.hash >> bit & 1) == 0; });
    sort(part.first(part.size() - high.size()), bit - 1);
    sort(part.last(high.size()), bit - 1);
  };
  sort(entries, 63);

  std::filesystem::create_directories(folder_);
  remove_strays();
  const std::int64_t number = ++last_number_;
  IdentityFileWriter writer(path_of(number), seed_of(number), entries.size());
  for (std::size_t i = 0; i < entries.size(); ++i) {
    writer.add(entries[i]);
    if (i % kEntriesPerPause == 0) give_way_();
  }
  writer.finish();
  adopt(db, number, entries.size(), [&](ArchivedIdentities& next) {
    db.run("DELETE FROM identities");
    db.run("UPDATE progress SET archived_through = ?", static_cast<std::int64_t>(through));
    next.through = through;
  });
}

void IdentityArchive::merge(Database& db, std::uint64_t added) try {
  begin_merges();
  for (auto merge = merges_.begin(); merge != merges_.end();) {
    if (!advance(*merge, added * kMergedPerNewIdentity)) {
      ++merge;
      continue;
    }
    finish(db, *merge);
    merge = merges_.erase(merge);
    remove_strays();
  }
} catch (...) {
  merges_.clear();
  throw;
}

void IdentityArchive::begin_merges() {
  auto idle = state_->files;
  for (const Merge& merge : merges_) {
    for (const Source& source : merge.sources) idle.erase(source.number);
  }
  std::map<std::uint64_t, Source> unpaired;  // by the power of two of its size
  for (const auto& [number, file] : idle) {
    Source source{number, file};
    const auto [other, is_first] = unpaired.try_emplace(std::bit_width(file->entries()), source);
    if (is_first) continue;
    std::array sources{std::move(unpaired.extract(other).mapped()), std::move(source)};
    for (Source& each : sources) each.head = each.file->next(each.slot);
    const std::int64_t merged = ++last_number_;
    const std::uint64_t entries = sources[0].file->entries() + sources[1].file->entries();
    merges_.push_back({merged, std::move(sources), {path_of(merged), seed_of(merged), entries}});
  }
}

// Returns whether it is complete.
bool IdentityArchive::advance(Merge& merge, std::uint64_t entries) {
  auto& [first, second] = merge.sources;
  for (; entries > 0 && (first.head || second.head); --entries) {
    Source& least = !second.head || (first.head && *first.head < *second.head) ? first : second;
    merge.writer.add(*least.head);
    least.head = least.file->next(least.slot);
    if (entries % kEntriesPerPause == 0) give_way_();
  }
  return !first.head && !second.head;
}

void IdentityArchive::finish(Database& db, Merge& merge) {
  merge.writer.finish();
  const auto& [first, second] = merge.sources;
  adopt(db, merge.number, first.file->entries() + second.file->entries(), [&](ArchivedIdentities& next) {
    for (const Source& source : merge.sources) {
      db.run("DELETE FROM identity_files WHERE number = ?", source.number);
      next.files.erase(source.number);
    }
  });
}

void IdentityArchive::adopt(Database& db, std::int64_t number, std::uint64_t entries,
                            const std::function<void(ArchivedIdentities&)>& also) {
  ArchivedIdentities next = *state_;
  const auto file = std::make_shared<const IdentityFile>(path_of(number), seed_of(number), entries);
  next.files[number] = file;
  try {
    db.run("BEGIN");
    db.run("INSERT INTO identity_files VALUES (?, ?, ?)", number, static_cast<std::int64_t>(entries),
           static_cast<std::int64_t>(file->bytes()));
    also(next);
    db.run("COMMIT");
  } catch (...) {
    db.roll_back();
    throw;
  }
  publish(std::move(next));
  // Merged files are about to be removed, and a power cut that took this back would cost a rebuild.
  db.run("PRAGMA wal_checkpoint");
}

void IdentityArchive::publish(ArchivedIdentities next) {
  auto state = std::make_shared<const ArchivedIdentities>(std::move(next));
  const std::lock_guard lock(mutex_);
  state_.swap(state);
}

std::shared_ptr<const ArchivedIdentities> IdentityArchive::snapshot() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

bool IdentityArchive::is_damaged() const {
  return std::ranges::any_of(state_->files, [](const auto& each) { return each.second->is_damaged(); });
}

}  // namespace allot::billing
