#pragma once

#include <functional>
#include <map>
#include <random>

#include "ledger/disk/disk.hpp"

namespace allot::log {

// A disk in memory, with a page cache, that fails on request. It has no threads and no clock, and a copy is
// an independent disk in the same state. Paths are absolute.
class CrashableDisk final : public Disk {
 public:
  enum class Fault {
    short_write,  // Writes half. Other operations are unharmed.
    no_space,     // On a sync, this and the next call the dirty blocks clean unwritten, as Linux does.
    io_error,
    death,  // From this operation on, all do nothing and give EIO, until `kill_process` or `lose_power`.
  };
  // Which asynchronous operations `poll` leaves in flight. `wait` and `complete` end them regardless.
  struct Hold {
    bool writes = false;
    bool syncs = false;
  };

  explicit CrashableDisk(std::size_t block_bytes = 512);

  // Every call counts as an operation, from 0, except `close`, `poll` and `wait`.
  std::uint64_t operations() const { return operations_; }
  void fail_operation(std::uint64_t number, Fault fault) { faults_[number] = fault; }
  std::uint64_t faults_struck() const { return faults_struck_; }
  // Runs `action` just before that operation, as another process might. It may use this disk.
  void before_operation(std::uint64_t number, std::function<void()> action);
  void set_full(bool full) { full_ = full; }  // While it is, no file can be made or grow.

  void hold(Hold hold) { hold_ = hold; }
  std::size_t in_flight() const { return in_flight_.size(); }
  void complete(std::size_t index);  // Of those in flight, oldest first.

  // Each write in flight lands wholly, partly or not at all. The cache survives; handles and faults do not.
  // Objects of the dead process may be destroyed afterwards.
  void kill_process(std::uint64_t seed);
  // As above, and then each unsynced block, size and directory change is kept or lost on its own.
  void lose_power(std::uint64_t seed);

  // A file's bytes, for a test to inspect or damage. Changes bypass the dirty blocks.
  std::vector<std::byte>& contents(const std::string& path) { return nodes_.at(names_.at(path)).cached; }

  std::string_view name() const override { return "crashable"; }
  Result list(const std::string& directory, std::vector<std::string>& names) override;
  Result make_directory(const std::string& path) override;
  Result rename(const std::string& from, const std::string& to) override;
  Result remove(const std::string& path) override;
  Result open(const std::string& path, Mode mode) override;
  void close(Handle file) override { handles_.erase(file); }
  Result size(Handle file) override;
  Result read(Handle file, std::uint64_t offset, std::span<std::byte> into) override;
  Result write(Handle file, std::uint64_t offset, Bytes bytes) override;
  Result truncate(Handle file, std::uint64_t size) override;
  Result sync(Handle file) override { return wait(start_sync(file)); }
  Ticket start_write(Handle file, std::uint64_t offset, Bytes bytes) override;
  Ticket start_sync(Handle file) override;
  std::pair<Ticket, Ticket> start_write_and_sync(Handle file, std::uint64_t offset, Bytes bytes) override;
  std::optional<Result> poll(Ticket ticket) override;
  Result wait(Ticket ticket) override;

 private:
  using NodeId = std::size_t;
  using Names = std::map<std::string, NodeId>;
  using NameChange = std::map<std::string, std::optional<NodeId>>;  // Atomic, so that a rename is.

  struct Node {
    bool is_directory = false;
    std::vector<std::byte> cached;
    std::vector<std::byte> stored;
    std::map<std::size_t, Ticket> dirty_blocks;  // Each with the moment of its last change.
    std::map<Ticket, NameChange> unsynced_names;
  };
  struct Operation {
    Ticket ticket = 0;
    NodeId node = 0;
    bool is_sync = false;
    Result error = 0;
    std::uint64_t offset = 0;
    std::vector<std::byte> bytes;  // For a sync, the file as it was then: it promises nothing newer.
    std::map<std::size_t, Ticket> blocks;
    Ticket began = 0;   // Of a sync.
    Ticket awaits = 0;  // The write after which it begins.
  };

  Result begin_operation(std::size_t* write_bytes = nullptr);
  Result create(const std::string& path, bool is_directory);
  void change_names(const NameChange& change);
  Result finish_write(const Operation& write);
  void begin_sync(Operation& sync);
  Result finish_sync(const Operation& sync);
  void store_block(Node& node, const std::vector<std::byte>& from, std::size_t block) const;
  void lose_blocks(Node& node, std::mt19937_64& random) const;

  std::size_t block_bytes_;
  std::vector<Node> nodes_;
  Names names_;
  Names stored_names_;
  std::map<Handle, NodeId> handles_;
  Handle last_handle_ = 0;
  Ticket moment_ = 0;
  std::vector<Operation> in_flight_;
  std::map<Ticket, Result> completed_;

  std::uint64_t operations_ = 0;
  std::uint64_t faults_struck_ = 0;
  std::map<std::uint64_t, Fault> faults_;
  std::map<std::uint64_t, std::function<void()>> actions_;
  Hold hold_;
  bool full_ = false;
  bool dead_ = false;
};

}  // namespace allot::log
