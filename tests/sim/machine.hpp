// The simulated host: its clocks, disk, shared memory and table of live processes.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <random>
#include <set>

#include "daemon/engine/tables/growth.hpp"
#include "tests/unit/ledger/log/crashable_disk.hpp"

namespace allot::sim {

inline constexpr const char* kLedgerDirectory = "/ledger";
inline constexpr std::int64_t kCoarseTickMs = 4;
inline constexpr std::uint32_t kKeyChains = 2;

// How often each rare branch ran.
using Marks = std::map<std::string_view, std::uint64_t>;

// In the order of the layout.
enum class Part : std::uint8_t {
  header,
  journal,
  block,
  record,
  index,
  page,
  slot,
  overflow,
  chain,
  directory,
  chunk
};
inline constexpr std::size_t kParts = 11;

// As a quota's.
inline bool is_open(const shm::Record& record) { return shm::CallPlan{record.plan.load()}.shape().bits != 0; }

// One segment's file. Only the bytes that the daemon has allocated may be touched.
class Memory final : public engine::Backing {
 public:
  explicit Memory(const shm::Identity& identity);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  [[nodiscard]] std::span<std::byte> bytes() { return std::as_writable_bytes(std::span(lines_)); }
  [[nodiscard]] std::span<std::byte> bytes_of(Part part);
  [[nodiscard]] Part part_at(std::size_t offset) const;
  [[nodiscard]] std::size_t start_of(Part part) const { return starts_[static_cast<std::size_t>(part)]; }

  bool allocate(std::span<const std::span<std::byte>> parts) override;
  [[nodiscard]] std::uint64_t allocated_bytes() const override { return allocated_bytes_; }
  [[nodiscard]] std::uint64_t free_bytes() const override { return std::uint64_t{1} << 30; }
  [[nodiscard]] bool is_allocated(std::size_t offset) const { return allocated_[offset] != 0; }

  bool is_full = false;  // its file system
  std::uint64_t failed_allocations = 0;

 private:
  struct alignas(128) Line {
    std::array<std::byte, 128> bytes;
  };
  std::vector<Line> lines_;
  std::vector<char> allocated_;
  std::uint64_t allocated_bytes_ = 0;
  std::array<std::size_t, kParts + 1> starts_{};

 public:
  const shm::Segment segment;
};

struct Place {
  Memory* memory = nullptr;
  std::size_t offset = 0;
  Part part = Part::header;

  // Which record, slot or chunk it lies in, and where in that.
  [[nodiscard]] std::size_t element() const;
  [[nodiscard]] std::size_t within() const;
  // The quota's record or shard that it lies in, if any.
  [[nodiscard]] const shm::Record* record() const;
  [[nodiscard]] std::string describe() const;
};

class Machine final : public engine::Host {
 public:
  explicit Machine(std::uint64_t seed) : random_(seed) {}

  std::int64_t monotonic_ns() override { return monotonic_ns_; }
  std::int64_t wall_ms() override { return monotonic_ns_ / 1'000'000 + wall_offset_ms_; }
  std::uint64_t random() override { return random_(); }
  std::uint64_t default_memory() override { return 1 << 20; }
  void ask_lender(config::Scope, lending::Report report, std::uint64_t ticket) override {
    reports.emplace_back(std::move(report), ticket);
  }
  bool session_lives(std::uint32_t session) override { return sessions_.contains(session); }

  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  bool one_in(std::uint64_t odds) { return below(odds) == 0; }

  void pass_us(std::uint64_t span_us) { monotonic_ns_ += static_cast<std::int64_t>(span_us) * 1000; }
  [[nodiscard]] std::int64_t uptime_ms() const { return monotonic_ns_ / 1'000'000; }
  void step_wall_clock(std::int64_t step_ms);
  // How far the daemon's idea of the wall clock can be from the true one.
  [[nodiscard]] std::int64_t wall_doubt_ms() const { return wall_doubt_ms_; }
  void doubt_wall_clock(std::int64_t more_ms) { wall_doubt_ms_ += more_ms; }
  [[nodiscard]] shm::Now now_in(const Memory& memory) const;
  // The furthest that any segment has counted.
  [[nodiscard]] std::uint64_t steady_us() const;

  std::uint32_t open_session() { return *sessions_.insert(++last_session_).first; }
  void close_session(std::uint32_t session) { sessions_.erase(session); }

  Memory& create_segment(const shm::Identity& identity) {
    return *(file = &memories_.emplace_front(identity));
  }
  Place locate(const void* address);

  log::CrashableDisk disk{64};
  Memory* file = nullptr;    // the segment that has a name in the file system
  Memory* served = nullptr;  // the one that a client gets if it attaches now
  std::uint64_t moment = 0;  // counts shared accesses
  std::deque<std::pair<lending::Report, std::uint64_t>> reports;  // on their way to the lender, with tickets

 private:
  std::mt19937_64 random_;
  std::int64_t monotonic_ns_ = 5'000'000'000;
  std::int64_t wall_offset_ms_ = 1'800'000'000'010;
  std::int64_t wall_doubt_ms_ = 3;
  std::set<std::uint32_t> sessions_;
  std::uint32_t last_session_ = 0;
  std::list<Memory> memories_;
};

}  // namespace allot::sim
