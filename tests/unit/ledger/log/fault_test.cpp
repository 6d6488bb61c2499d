// Fails every operation of a seeded workload in every way, crashes, and checks what recovery keeps.

#include <algorithm>
#include <array>
#include <iostream>

#include "tests/unit/ledger/log/support.hpp"

namespace allot::log {
namespace {

// What one process was told. Record N is always the same text, and a checkpoint ends with the count so far.
struct Promises {
  std::size_t appended = 0;
  std::size_t written = 0;
  std::size_t durable = 0;
};

std::string record(std::size_t index) { return std::to_string(index) + std::string(index * 37 % 150, '.'); }

std::size_t count_record(const Frame& frame, std::size_t count) {
  if (frame.kind == FrameKind::checkpoint_last) return std::stoul(text(frame.payload));
  if (frame.kind != FrameKind::data) return count;
  EXPECT_EQ(text(frame.payload), record(count));
  return count + 1;
}

Recovered recover_records(Disk& disk, std::size_t& count) {
  return recover(disk, dir, [&](const Frame& frame) { count = count_record(frame, count); }, {7, 0});
}

void take_random_step(CrashableDisk& disk, Writer& writer, std::mt19937_64& random,
                      std::vector<Position>& ends) {
  const auto choice = random() % 16;
  if (choice < 5) {
    ends.push_back(writer.append(bytes(record(ends.size())), 1, choice < 2));
  } else if (choice < 7) {
    writer.request_sync();
  } else if (choice < 8) {
    Checkpoint next;
    for (const std::string& part : {std::string(100, 's'), std::to_string(ends.size())}) {
      next.add(bytes(part));
      if (random() % 2 == 0) writer.stage(next, 1);
      if (random() % 2 == 0 && disk.in_flight() > 0) disk.complete(random() % disk.in_flight());
    }
    writer.rotate(std::move(next), 1);
  } else if (disk.in_flight() > 0) {
    disk.complete(random() % disk.in_flight());
  } else {
    writer.retry();
  }
  writer.poll(random() % 4 == 0);
}

// One process's life: recovery, then appends, syncs and rotations whose completions come in any order.
Promises live(CrashableDisk& disk, std::uint64_t seed, Promises before, int steps) {
  std::mt19937_64 random(seed);
  disk.hold({.writes = true, .syncs = true});
  try {
    std::size_t count = 0;
    Writer writer(disk, recover_records(disk, count).state);
    EXPECT_GE(count, before.written);
    std::vector<Position> ends(count);
    for (int step = 0; step < steps; ++step) take_random_step(disk, writer, random, ends);
    if (seed % 2 == 0 && !writer.flush()) writer.flush();
    const auto count_to = [&](Position end) -> std::size_t {
      return std::ranges::upper_bound(ends, end) - ends.begin();
    };
    return {ends.size(), count_to(writer.written()), count_to(writer.durable())};
  } catch (const std::system_error&) {
    EXPECT_GT(disk.faults_struck(), 0);
    return before;
  }
}

struct FaultTally {
  std::size_t cases = 0;
  std::size_t torn_tails = 0;
};

void expect_prefix(CrashableDisk& disk, std::size_t least, std::size_t most, FaultTally& tally) {
  std::size_t recovered = 0;
  tally.torn_tails += recover_records(disk, recovered).torn_tail.has_value();
  EXPECT_GE(recovered, least);
  EXPECT_LE(recovered, most);
  Reader reader(dir, disk);
  std::size_t read = 0;
  while (const auto frame = reader.next())
    read = frame->kind == FrameKind::data ? count_record(*frame, read) : read;
  EXPECT_EQ(read, recovered);
  EXPECT_EQ(reader.unread_bytes(), 0);
  ++tally.cases;
}

void crash_in_each_way(const CrashableDisk& disk, const Promises& promises, std::uint64_t seed,
                       FaultTally& tally) {
  CrashableDisk killed = disk;
  killed.kill_process(seed);
  std::size_t recovered = 0;
  CrashableDisk restarted = killed;
  expect_prefix(killed, promises.written, promises.appended, tally);
  // What recovery showed its caller is durable, even if an earlier sync had failed.
  recover_records(restarted, recovered);
  restarted.lose_power(seed);
  expect_prefix(restarted, recovered, recovered, tally);
  for (std::uint64_t cut = 0; cut < 2; ++cut) {
    CrashableDisk dark = disk;
    dark.lose_power(seed * 2 + cut);
    expect_prefix(dark, promises.durable, promises.appended, tally);
  }
}

// Most workloads start from the leavings of a crash, so that faults strike a recovery with work to do.
CrashableDisk starting_disk(std::uint64_t workload, Promises& promises) {
  CrashableDisk disk(64);
  if (workload % 4 == 0) return disk;
  promises = live(disk, workload * 2 + 1, promises, 30);
  if (workload % 2 == 1) {
    disk.kill_process(workload);
  } else {
    disk.lose_power(workload);
    promises.written = promises.durable;
  }
  return disk;
}

constexpr std::array kFaultNames{"ShortWrite", "NoSpace", "IoError", "Death"};

class LogFaults : public testing::TestWithParam<CrashableDisk::Fault> {};

TEST_P(LogFaults, KeepAllThatWasPromisedWhicheverOperationFails) {
  const char* asked = std::getenv("ALLOT_FAULT_WORKLOADS");
  const std::uint64_t workloads = asked != nullptr ? std::stoull(asked) : 8;
  FaultTally tally;
  for (std::uint64_t workload = 0; workload < workloads; ++workload) {
    Promises before;
    const CrashableDisk start = starting_disk(workload, before);
    CrashableDisk unharmed = start;
    live(unharmed, workload, before, 60);
    for (auto operation = start.operations(); operation < unharmed.operations() && !HasFailure();
         ++operation) {
      SCOPED_TRACE(testing::Message() << "workload " << workload << ", operation " << operation);
      CrashableDisk disk = start;
      disk.fail_operation(operation, GetParam());
      const Promises promises = live(disk, workload, before, 60);
      if (disk.faults_struck() == 0) continue;
      EXPECT_NO_THROW(crash_in_each_way(disk, promises, workload * 1000 + operation, tally));
    }
  }
  std::cout << tally.cases << " fault cases, " << tally.torn_tails << " with a torn tail\n";
  EXPECT_GT(tally.torn_tails, 0);
}

INSTANTIATE_TEST_SUITE_P(Each, LogFaults,
                         testing::Values(CrashableDisk::Fault::short_write, CrashableDisk::Fault::no_space,
                                         CrashableDisk::Fault::io_error, CrashableDisk::Fault::death),
                         [](const auto& fault) { return kFaultNames[fault.index]; });

}  // namespace
}  // namespace allot::log
