#include "tests/unit/ledger/log/crashable_disk.hpp"

#include <algorithm>
#include <cerrno>

namespace allot::log {
namespace {

std::string parent_of(const std::string& path) {
  return path.substr(0, std::max<std::size_t>(path.rfind('/'), 1));
}

template <class Names, class Change>
void apply_change(Names& names, const Change& change) {
  for (const auto& [path, node] : change) {
    names.erase(path);
    if (node) names[path] = *node;
  }
}

}  // namespace

CrashableDisk::CrashableDisk(std::size_t block_bytes)
    : block_bytes_(block_bytes),
      nodes_{Node{.is_directory = true}},
      names_{{"/", 0}},
      stored_names_(names_) {}

void CrashableDisk::before_operation(std::uint64_t number, std::function<void()> action) {
  actions_[number] = std::move(action);
}

Disk::Result CrashableDisk::begin_operation(std::size_t* write_bytes) {
  if (auto action = actions_.extract(operations_)) action.mapped()();
  const auto fault = faults_.extract(operations_++);
  if (dead_) return -EIO;
  if (!fault) return 0;
  if (fault.mapped() == Fault::short_write && (write_bytes == nullptr || *write_bytes < 2)) return 0;
  ++faults_struck_;
  if (fault.mapped() == Fault::short_write) {
    *write_bytes /= 2;
    return 0;
  }
  dead_ = fault.mapped() == Fault::death;
  return fault.mapped() == Fault::no_space ? -ENOSPC : -EIO;
}

Disk::Result CrashableDisk::list(const std::string& directory, std::vector<std::string>& names) {
  if (const Result error = begin_operation()) return error;
  if (!names_.contains(directory)) return -ENOENT;
  for (const auto& [path, node] : names_) {
    if (path != "/" && parent_of(path) == directory) names.push_back(path.substr(path.rfind('/') + 1));
  }
  return 0;
}

void CrashableDisk::change_names(const NameChange& change) {
  nodes_[names_.at(parent_of(change.begin()->first))].unsynced_names[++moment_] = change;
  apply_change(names_, change);
}

Disk::Result CrashableDisk::create(const std::string& path, bool is_directory) {
  if (!names_.contains(parent_of(path))) return -ENOENT;
  if (full_) return -ENOSPC;
  nodes_.push_back({.is_directory = is_directory});
  change_names({{path, nodes_.size() - 1}});
  return 0;
}

Disk::Result CrashableDisk::make_directory(const std::string& path) {
  if (const Result error = begin_operation()) return error;
  return names_.contains(path) ? -EEXIST : create(path, true);
}

Disk::Result CrashableDisk::rename(const std::string& from, const std::string& to) {
  if (const Result error = begin_operation()) return error;
  if (!names_.contains(from)) return -ENOENT;
  if (parent_of(from) != parent_of(to)) return -EXDEV;
  change_names({{from, std::nullopt}, {to, names_.at(from)}});
  return 0;
}

Disk::Result CrashableDisk::remove(const std::string& path) {
  if (const Result error = begin_operation()) return error;
  if (!names_.contains(path)) return -ENOENT;
  change_names({{path, std::nullopt}});
  return 0;
}

Disk::Result CrashableDisk::open(const std::string& path, Mode mode) {
  if (const Result error = begin_operation()) return error;
  if (!names_.contains(path)) {
    if (const Result error = mode == Mode::create ? create(path, false) : -ENOENT) return error;
  }
  if (mode == Mode::create) nodes_[names_.at(path)].cached.clear();
  handles_[++last_handle_] = names_.at(path);
  return last_handle_;
}

Disk::Result CrashableDisk::size(Handle file) {
  if (const Result error = begin_operation()) return error;
  return std::ssize(nodes_[handles_.at(file)].cached);
}

Disk::Result CrashableDisk::read(Handle file, std::uint64_t offset, std::span<std::byte> into) {
  if (const Result error = begin_operation()) return error;
  const Bytes cached = nodes_[handles_.at(file)].cached;
  if (offset >= cached.size()) return 0;
  const Bytes found = cached.subspan(offset, std::min(into.size(), cached.size() - offset));
  std::copy(found.begin(), found.end(), into.begin());
  return std::ssize(found);
}

Disk::Result CrashableDisk::write(Handle file, std::uint64_t offset, Bytes bytes) {
  return wait(start_write(file, offset, bytes));
}

Disk::Result CrashableDisk::truncate(Handle file, std::uint64_t size) {
  if (const Result error = begin_operation()) return error;
  nodes_[handles_.at(file)].cached.resize(size);
  return 0;
}

Disk::Ticket CrashableDisk::start_write(Handle file, std::uint64_t offset, Bytes bytes) {
  std::size_t count = bytes.size();
  const Result error = begin_operation(&count);
  const Bytes part = bytes.first(count);
  in_flight_.push_back({++moment_, handles_.at(file), false, error, offset, {part.begin(), part.end()}});
  return moment_;
}

Disk::Ticket CrashableDisk::start_sync(Handle file) {
  const Result error = begin_operation();
  in_flight_.push_back({++moment_, handles_.at(file), true, error});
  begin_sync(in_flight_.back());
  return in_flight_.back().ticket;
}

// The sync is never cancelled, which is the worse case.
std::pair<Disk::Ticket, Disk::Ticket> CrashableDisk::start_write_and_sync(Handle file, std::uint64_t offset,
                                                                          Bytes bytes) {
  const std::pair tickets{start_write(file, offset, bytes), start_sync(file)};
  in_flight_.back().awaits = tickets.first;
  return tickets;
}

void CrashableDisk::begin_sync(Operation& sync) {
  sync.bytes = nodes_[sync.node].cached;
  sync.blocks = nodes_[sync.node].dirty_blocks;
  sync.began = ++moment_;
}

Disk::Result CrashableDisk::finish_write(const Operation& write) {
  Node& node = nodes_[write.node];
  const std::size_t end = write.offset + write.bytes.size();
  if (write.error != 0 || write.bytes.empty()) return write.error;
  if (full_ && end > node.cached.size()) return -ENOSPC;
  node.cached.resize(std::max(node.cached.size(), end));
  std::copy(write.bytes.begin(), write.bytes.end(), &node.cached[write.offset]);
  ++moment_;
  for (std::size_t block = write.offset / block_bytes_; block * block_bytes_ < end; ++block) {
    node.dirty_blocks[block] = moment_;
  }
  return std::ssize(write.bytes);
}

void CrashableDisk::store_block(Node& node, const std::vector<std::byte>& from, std::size_t block) const {
  const std::size_t begin = block * block_bytes_;
  const std::size_t end = std::min({begin + block_bytes_, from.size(), node.stored.size()});
  if (begin < end) std::copy_n(&from[begin], end - begin, &node.stored[begin]);
}

Disk::Result CrashableDisk::finish_sync(const Operation& sync) {
  Node& node = nodes_[sync.node];
  std::erase_if(node.dirty_blocks, [&](const auto& block) { return block.second < sync.began; });
  if (sync.error != 0) return sync.error;
  node.stored.resize(sync.bytes.size());
  for (const auto& [block, moment] : sync.blocks) store_block(node, sync.bytes, block);
  while (!node.unsynced_names.empty() && node.unsynced_names.begin()->first < sync.began) {
    apply_change(stored_names_, node.unsynced_names.extract(node.unsynced_names.begin()).mapped());
  }
  return 0;
}

void CrashableDisk::complete(std::size_t index) {
  if (dead_) return;
  if (const Ticket write = in_flight_.at(index).awaits; write != 0)
    return complete(std::ranges::find(in_flight_, write, &Operation::ticket) - in_flight_.begin());
  const Operation operation = std::move(in_flight_.at(index));
  in_flight_.erase(in_flight_.begin() + static_cast<std::ptrdiff_t>(index));
  completed_[operation.ticket] = operation.is_sync ? finish_sync(operation) : finish_write(operation);
  for (Operation& sync : in_flight_) {
    if (sync.awaits != operation.ticket) continue;
    sync.awaits = 0;
    begin_sync(sync);
  }
}

std::optional<Disk::Result> CrashableDisk::poll(Ticket ticket) {
  const bool is_held = std::any_of(in_flight_.begin(), in_flight_.end(), [&](const Operation& operation) {
    return operation.ticket == ticket && (operation.is_sync ? hold_.syncs : hold_.writes);
  });
  return is_held ? std::nullopt : std::optional(wait(ticket));
}

Disk::Result CrashableDisk::wait(Ticket ticket) {
  for (auto found = in_flight_.end();
       !dead_ && (found = std::ranges::find(in_flight_, ticket, &Operation::ticket)) != in_flight_.end();)
    complete(found - in_flight_.begin());
  const auto done = completed_.extract(ticket);
  return done && !dead_ ? done.mapped() : -EIO;
}

void CrashableDisk::kill_process(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  for (Operation& operation : in_flight_) {
    const auto hold_outcome = random() % 3;
    if (operation.is_sync || hold_outcome == 0) continue;
    if (hold_outcome == 1) operation.bytes.resize(random() % (operation.bytes.size() + 1));
    finish_write(operation);
  }
  in_flight_.clear();
  completed_.clear();
  handles_.clear();
  faults_.clear();
  dead_ = false;
}

// Blocks that the size covers but that were never written hold zeros or, on some file systems, garbage.
void CrashableDisk::lose_blocks(Node& node, std::mt19937_64& random) const {
  const auto [least, most] = std::minmax({node.stored.size(), node.cached.size()});
  const std::size_t sizes[] = {least, most, most, least + random() % (most - least + 1)};
  const std::size_t size = sizes[random() % 4];
  const bool garbage = random() % 4 == 0;
  while (garbage && node.stored.size() < size) node.stored.push_back(static_cast<std::byte>(random()));
  node.stored.resize(size);
  const auto kept_in_8 = random() % 9;
  for (const auto& [block, moment] : node.dirty_blocks) {
    if (random() % 8 < kept_in_8) store_block(node, node.cached, block);
  }
  node.dirty_blocks.clear();
  node.cached = node.stored;
}

void CrashableDisk::lose_power(std::uint64_t seed) {
  kill_process(seed);
  std::mt19937_64 random(~seed);
  for (Node& node : nodes_) {
    lose_blocks(node, random);
    for (const auto& [moment, change] : node.unsynced_names) {
      if (random() % 2 == 0) apply_change(stored_names_, change);
    }
    node.unsynced_names.clear();
  }
  // A parent sorts before its children, so one pass removes all that a lost directory held.
  std::erase_if(stored_names_,
                [&](const auto& name) { return !stored_names_.contains(parent_of(name.first)); });
  names_ = stored_names_;
}

}  // namespace allot::log
