// For tests that use liballot, in this process and in forked ones, against a real daemon.
#pragma once

#include "bench/harness/client.hpp"
#include "client/src/control.hpp"
#include "shm/layout/mapping.hpp"
#include "tests/support/matchers.hpp"

#include <sys/mman.h>

#include <csignal>
#include <thread>

namespace allot::harness {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;

// Runs `body` in a forked process, which exits with 1 if an expectation in it failed.
class Child {
 public:
  explicit Child(const std::function<void()>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { kill(); }

  [[nodiscard]] pid_t pid() const { return pid_; }
  // The exit code, or 128 plus the signal.
  int wait();
  void kill();

 private:
  pid_t pid_;
  std::optional<int> code_;
};

inline void in_child(const std::function<void()>& body) { EXPECT_EQ(Child(body).wait(), 0); }

// Each of `count` processes connects, waits for all the others, and runs `body`.
void at_once(int count, const Daemon& daemon, const std::function<void(const Client&, int index)>& body);

// A value that forked children share with their parent.
template <class T>
class Common {
 public:
  Common() : value_(new(mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, kFlags, -1, 0)) T{}) {}
  Common(const Common&) = delete;
  Common& operator=(const Common&) = delete;
  ~Common() { munmap(value_, sizeof(T)); }
  T& operator*() const { return *value_; }
  T* operator->() const { return value_; }

 private:
  static constexpr int kFlags = MAP_SHARED | MAP_ANONYMOUS;
  T* value_;
};

// A hold's id, in a form that can be put in a Common.
struct IdText {
  std::array<char, 64> text;
  std::atomic<bool> is_set;

  void set(const std::string& id) {
    id.copy(text.data(), text.size() - 1);
    is_set = true;
  }
  [[nodiscard]] std::string await() const;
};

struct Figures {
  std::uint64_t committed;
  std::uint64_t reserved;
  bool operator==(const Figures&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Figures& figures) {
    return out << "committed " << figures.committed << ", reserved " << figures.reserved;
  }
};

Figures counted(const Client& client, std::string_view quota);
// What the ledger's files add up to.
Figures booked(const Daemon& daemon, const std::string& quota);
// Waits for the counter and the ledger to show these figures.
testing::AssertionResult settles_at(const Daemon& daemon, const std::string& quota, Figures wanted);
// A field of the daemon's status.
std::uint64_t status_of(const Daemon& daemon, const char* field);

Path segment_file(const Daemon& daemon);
// The segment as any client could write it.
shm::Mapping map_segment(const Daemon& daemon);
// A view that ends where its memory does.
shm::Segment view_in_use(const shm::Mapping& mapping);
// Reserves and releases until the slot of the ended hold `id` has been used again.
void reuse_slot_of(const Daemon& daemon, const std::string& id, std::string_view quota);

inline constexpr const char* kThreeLevels =
    "quota = [{name = 'p', limit = 1_000_000_000}, {name = 'p/t', limit = 1_000_000_000},"
    "         {name = 'p/t/x', limit = 1_000_000_000}, {name = 'other', limit = 1000}]\n";
inline constexpr std::array kLevels = {"p", "p/t", "p/t/x"};
// Its slots go round quickly, and all of it can be watched or overwritten.
inline constexpr const char* kSmallSegment =
    "[segment]\nmax_quotas = 16\nmax_holds = 256\nmax_threads = 4\njournal_size = '1MiB'\n"
    "[keys]\ncapacity = 256\n";

}  // namespace allot::harness
