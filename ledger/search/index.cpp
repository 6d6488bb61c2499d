#include "ledger/search/index.hpp"

#include <algorithm>
#include <filesystem>

#include "ledger/search/index_file.hpp"

namespace allot::ledger {
namespace {

constexpr std::size_t kCachedIndexes = 16;

}  // namespace

Index::Index(std::string ledger_dir, Keys keys, log::Disk& disk)
    : ledger_dir_(std::move(ledger_dir)),
      folder_(std::filesystem::path(ledger_dir_).replace_filename("index")),
      keys_(std::move(keys)),
      disk_(disk) {
  const std::vector<std::uint64_t> numbers = log::list_files(disk_, ledger_dir_);
  if (numbers.empty()) log::check_io(-ENOENT, "find a log in", ledger_dir_);
  // The last may have no header yet.
  files_ = {numbers.front(), std::max(numbers.front(), numbers.back() - 1)};
  summaries_.resize(files_.newest - files_.oldest + 1);
  for (std::uint64_t number = files_.oldest; number < files_.newest; ++number) to_store_.insert(number);
}

// By looking at both ends, since a listing would take as long as the history is.
Index::Files Index::files() {
  std::unique_lock lock(mutex_);
  Files now = files_;
  lock.unlock();
  const auto exists = [&](std::uint64_t number) {
    return log::exists(disk_, log::file_path(ledger_dir_, number));
  };
  if (!exists(now.newest)) {
    const std::vector<std::uint64_t> numbers = log::list_files(disk_, ledger_dir_);
    if (!numbers.empty()) now.newest = std::max(now.newest, numbers.front());
  }
  while (header_after(now.newest)) ++now.newest;
  while (now.oldest < now.newest && !exists(now.oldest)) ++now.oldest;
  lock.lock();
  for (; files_.newest < now.newest; summaries_.emplace_back()) to_store_.insert(files_.newest++);
  for (; files_.oldest < now.oldest; summaries_.pop_front()) to_store_.erase(files_.oldest++);
  return files_;
}

log::Scanner Index::open(std::uint64_t number) const {
  std::optional<log::Scanner> file = log::Scanner::open_if_present(disk_, ledger_dir_, number);
  if (!file) throw log::Pruned(log::file_path(ledger_dir_, number) + " has gone");
  if (!file->has_header()) throw file->corrupt();
  return std::move(*file);
}

std::optional<log::FileHeader> Index::header_after(std::uint64_t number) const {
  const std::optional<log::Scanner> next = log::Scanner::open_if_present(disk_, ledger_dir_, number + 1);
  return next && next->has_header() ? std::optional(next->header()) : std::nullopt;
}

std::optional<Index::Cached> Index::cached(std::uint64_t number) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(cache_, number, &Cached::number);
  if (found == cache_.end()) return std::nullopt;
  cache_.splice(cache_.begin(), cache_, found);
  return *found;
}

void Index::keep(const Cached& entry) {
  if (entry.complete) keep_summary(entry.number, entry.index.summary);
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(cache_, entry.number, &Cached::number);
  if (found == cache_.end()) {
    cache_.push_front(entry);
    if (cache_.size() > kCachedIndexes) cache_.pop_back();
  } else if (entry.complete || found->index.end() < entry.index.end()) {
    *found = entry;
  }
  if (entry.complete && !entry.stored && entry.number >= files_.oldest) to_store_.insert(entry.number);
}

void Index::keep_summary(std::uint64_t number, const FileSummary& summary) {
  const std::scoped_lock lock(mutex_);
  if (number >= files_.oldest && number <= files_.newest) summaries_[number - files_.oldest] = summary;
}

Index::Cached Index::advance(std::uint64_t number, absl::FunctionRef<bool()> go_on) {
  Cached entry = cached(number).value_or(Cached{number});
  if (entry.complete) return entry;
  const std::optional<log::FileHeader> next = header_after(number);
  const std::optional<IndexFile> stored = next ? IndexFile::open(disk_, folder_, *next) : std::nullopt;
  if (std::optional<FileIndex> whole = stored ? stored->whole() : std::nullopt) {
    entry = {number, std::move(*whole), true, true};
  } else if (log::Scanner file = open(number); entry.index.extend(file, keys_, go_on) && next) {
    if (!entry.index.held || file.header().first_position + entry.index.end() != next->first_position)
      throw log::Corrupt(file.path(), entry.index.end(), "the file does not reach the start of the next");
    entry.complete = true;
  }
  keep(entry);
  return entry;
}

FileIndex Index::of_file(std::uint64_t number, Reach reach) {
  return advance(number, [&] { return reach == Reach::end; }).index;
}

bool Index::is_held_at_start(std::uint64_t number, const RecordedId& id) {
  const std::uint64_t hash = IndexKey::of_hold(id).hash;
  if (const std::optional<log::FileHeader> next = cached(number) ? std::nullopt : header_after(number)) {
    const std::optional<IndexFile> stored = IndexFile::open(disk_, folder_, *next);
    if (const std::optional<HeldSet> held = stored ? stored->held() : std::nullopt)
      return std::ranges::binary_search(*held, hash);
  }
  const std::shared_ptr<const HeldSet> held = of_file(number, Reach::checkpoint).held;
  return held && std::ranges::binary_search(*held, hash);
}

std::optional<FileSummary> Index::summary(std::uint64_t number) {
  {
    const std::scoped_lock lock(mutex_);
    if (number < files_.oldest || number > files_.newest) return std::nullopt;
    if (const std::optional<FileSummary>& known = summaries_[number - files_.oldest]) return known;
  }
  const std::optional<log::FileHeader> next = header_after(number);
  const std::optional<IndexFile> stored = next ? IndexFile::open(disk_, folder_, *next) : std::nullopt;
  if (!stored) return std::nullopt;
  keep_summary(number, stored->summary());
  return stored->summary();
}

std::uint64_t Index::next_with(std::uint64_t number, std::uint64_t FileSummary::* oldest,
                               std::uint64_t time_ms) {
  for (;; ++number) {
    {
      const std::scoped_lock lock(mutex_);
      for (number = std::max(number, files_.oldest); number < files_.newest; ++number) {
        const std::optional<FileSummary>& known = summaries_[number - files_.oldest];
        if (!known || (*known).*oldest <= time_ms) break;
      }
    }
    if (const std::optional<FileSummary> loaded = summary(number); !loaded || (*loaded).*oldest <= time_ms)
      return number;
  }
}

// Returns false if it ran out of time.
bool Index::store(std::uint64_t number, absl::FunctionRef<bool()> go_on) {
  const std::optional<log::FileHeader> next = header_after(number);
  if (!next) return true;
  const auto is_looked_at = [&] {
    const std::scoped_lock lock(mutex_);
    return number >= files_.oldest && summaries_[number - files_.oldest].has_value();
  };
  // At first a sound header is enough. A lookup that finds damage behind it brings the file here again.
  if (!is_looked_at() && summary(number)) return true;
  Cached entry = advance(number, go_on);
  if (!entry.complete) return false;
  if (!std::exchange(entry.stored, true)) IndexFile::write(disk_, folder_, *next, entry.index);
  keep(entry);
  return true;
}

bool Index::catch_up(std::chrono::steady_clock::time_point deadline) {
  const auto has_time = [&] { return std::chrono::steady_clock::now() < deadline; };
  const Files now = files();
  if (std::exchange(removed_before_, now.oldest) != now.oldest)
    IndexFile::remove_before(disk_, folder_, now.oldest);
  advance(now.newest, has_time);
  while (has_time()) {
    std::unique_lock lock(mutex_);
    if (to_store_.empty()) return true;
    const std::uint64_t number = *to_store_.rbegin();
    lock.unlock();
    const auto forget = [&] {
      lock.lock();
      to_store_.erase(number);
    };
    try {
      if (store(number, has_time)) forget();
    } catch (const log::Pruned&) {
      forget();
    } catch (const std::system_error&) {
      throw;  // a full disk can pass
    } catch (const std::exception&) {
      forget();  // damage in one file must not keep the others from their indexes
      throw;
    }
  }
  return false;
}

}  // namespace allot::ledger
