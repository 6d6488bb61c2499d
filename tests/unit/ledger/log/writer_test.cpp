#include "tests/unit/ledger/log/support.hpp"

namespace allot::log {
namespace {

using Fault = CrashableDisk::Fault;

class LogWriter : public testing::Test {
 protected:
  CrashableDisk disk;
  Writer writer = open_writer(disk);
};

TEST_F(LogWriter, WritesAndRotatesWhileASyncRuns) {
  disk.hold({.syncs = true});
  writer.append(bytes("one"), 1);
  writer.request_sync();
  writer.poll();
  writer.rotate(checkpoint({"s", "t"}), 2);
  const Position end = writer.append(bytes("two"), 3);
  writer.poll();
  EXPECT_EQ(writer.written(), end);
  EXPECT_EQ(writer.durable(), 0);
  EXPECT_TRUE(writer.busy());
  disk.kill_process(1);
  EXPECT_THAT(replayed(disk), ElementsAre("s", "t", "two"));
}

TEST_F(LogWriter, LeavesARotationOnlyTheHeadersOfAStagedCheckpointToWrite) {
  const std::string large(10'000, 's');
  Checkpoint next = checkpoint({large});
  writer.stage(next, 1000);
  next.add(bytes("t"));
  writer.stage(next, 1000);
  EXPECT_THAT(list_files(disk, dir), ElementsAre(1));
  disk.hold({.writes = true});
  writer.rotate(std::move(next), 2);
  EXPECT_THAT(text(file_bytes(disk, 2)), HasSubstr(large));
  writer.append(bytes("two"), 3);
  ASSERT_TRUE(writer.flush());
  disk.lose_power(1);
  EXPECT_THAT(replayed(disk), ElementsAre(large, "t", "two"));
  EXPECT_THAT(list_names(disk, dir), testing::Each(testing::EndsWith(".log")));
}

TEST_F(LogWriter, GivesUpAStagedCheckpointWhenTheDiskIsFull) {
  Checkpoint next = checkpoint({"s"});
  writer.stage(next, 1);
  writer.poll();
  disk.set_full(true);
  writer.append(bytes("one"), 1);
  EXPECT_FALSE(writer.flush());
  EXPECT_THAT(list_names(disk, dir), ElementsAre(file_name(1)));
  disk.set_full(false);
  writer.rotate(std::move(next), 2);
  ASSERT_TRUE(writer.flush());
  EXPECT_THAT(replayed(disk), ElementsAre("s"));
}

TEST_F(LogWriter, RemovesAStagedCheckpointThatAKillLeft) {
  writer.stage(checkpoint({"s"}), 1);
  disk.kill_process(1);
  ASSERT_THAT(list_names(disk, dir), testing::Contains("next.part"));
  open_writer(disk);
  EXPECT_THAT(list_names(disk, dir), ElementsAre(file_name(1)));
}

TEST_F(LogWriter, CallsNothingDurableUntilItsSealIsWritten) {
  const Position end = writer.append(bytes("one"), 1);
  writer.poll();
  disk.hold({.writes = true});
  writer.request_sync();
  writer.poll();
  EXPECT_EQ(writer.durable(), 0);
  disk.hold({});
  writer.poll();
  EXPECT_EQ(writer.durable(), end);
}

TEST_F(LogWriter, WritesASealWithTheAppendThatIsDue) {
  const Position end = writer.append(bytes("one"), 1, true);
  writer.poll(true);
  EXPECT_EQ(writer.durable(), 0);
  const auto operations = disk.operations();
  writer.append(bytes("two"), 2);
  writer.poll();
  EXPECT_EQ(writer.durable(), end);
  EXPECT_EQ(writer.queued_bytes(), 0);
  EXPECT_EQ(disk.operations(), operations + 1);
}

TEST_F(LogWriter, DoesNoIoWhenIdle) {
  writer.append(bytes("one"), 1);
  ASSERT_TRUE(writer.flush());
  const auto operations = disk.operations();
  writer.request_sync();
  EXPECT_FALSE(writer.poll());
  EXPECT_TRUE(writer.flush());
  EXPECT_EQ(disk.operations(), operations);
  EXPECT_EQ(writer.queued_bytes(), 0);
}

TEST_F(LogWriter, SharesOneSyncAmongManyRequests) {
  const auto operations = disk.operations();
  for (int frame = 0; frame < 100; ++frame) {
    writer.append(bytes("x"), frame);
    writer.request_sync();
  }
  writer.poll();
  EXPECT_EQ(writer.durable(), writer.appended());
  EXPECT_LE(disk.operations() - operations, 6);  // Two each of write, sync and seal.
}

TEST_F(LogWriter, SyncsThoughNewRequestsAlwaysOutrunTheWrites) {
  disk.hold({.writes = true});
  for (int frame = 0; frame < 6; ++frame) {
    writer.append(bytes("x"), frame);
    writer.request_sync();
    disk.complete(0);
    writer.append(bytes("y"), frame);
    writer.request_sync();
    writer.poll();
    ASSERT_LT(writer.written(), writer.appended());
  }
  EXPECT_GT(writer.durable(), 0);
}

TEST_F(LogWriter, ResubmitsAShortWrite) {
  disk.fail_operation(disk.operations(), Fault::short_write);
  writer.append(bytes("one"), 1);
  EXPECT_TRUE(writer.flush());
  EXPECT_EQ(disk.faults_struck(), 1);
  EXPECT_THAT(history(disk), ElementsAre("one"));
}

TEST_F(LogWriter, StartsASyncWithItsWrite) {
  const Position end = writer.append(bytes("one"), 1, true);
  EXPECT_EQ(disk.in_flight(), 2);
  writer.poll();
  EXPECT_EQ(writer.durable(), end);
}

TEST(LogLinkedSync, IsMadeAgainAfterAWriteThatFellShort) {
  for (const Fault fault : {Fault::short_write, Fault::no_space}) {
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
      CrashableDisk disk;
      Writer writer = open_writer(disk);
      disk.fail_operation(disk.operations(), fault);
      const Position end = writer.append(bytes("one"), 1, true);
      writer.poll();
      writer.retry();
      writer.poll();
      ASSERT_EQ(writer.durable(), end);
      disk.lose_power(seed);
      ASSERT_THAT(history(disk), ElementsAre("one")) << seed;
    }
  }
}

TEST_F(LogWriter, ResumesWhenThereIsRoom) {
  disk.set_full(true);
  writer.rotate({}, 1);
  writer.append(bytes("one"), 2);
  EXPECT_FALSE(writer.flush());
  EXPECT_EQ(writer.health(), Health::out_of_space);
  EXPECT_THAT(writer.health_message(), AllOf(HasSubstr("0000000002.log"), HasSubstr("No space")));
  EXPECT_EQ(writer.written(), 0);
  disk.set_full(false);
  writer.retry();
  writer.poll();
  EXPECT_EQ(writer.health(), Health::ok);
  EXPECT_THAT(history(disk), ElementsAre("", "one"));
}

TEST_F(LogWriter, NeverRetriesAFailedSync) {
  writer.append(bytes("one"), 1);
  disk.fail_operation(disk.operations(), Fault::no_space);
  EXPECT_FALSE(writer.flush());
  const auto operations = disk.operations();
  writer.append(bytes("two"), 2);
  EXPECT_FALSE(writer.flush());
  EXPECT_EQ(disk.operations(), operations);
  EXPECT_EQ(writer.health(), Health::failed);
  EXPECT_THAT(writer.health_message(), HasSubstr("cannot sync /data/ledger/0000000001.log"));
  EXPECT_EQ(writer.durable(), 0);
}

TEST_F(LogWriter, TakesTheLargestFrameAndRefusesALargerOne) {
  const std::string largest(kMaxPayloadBytes, 'x');
  EXPECT_THROW(writer.append(bytes(largest + "x"), 1), std::length_error);
  EXPECT_THROW(writer.rotate(checkpoint({"s", largest + "x"}), 1), std::length_error);
  writer.append(bytes(largest), 1);
  ASSERT_TRUE(writer.flush());
  EXPECT_TRUE(replayed(disk) == Texts{largest});
}

}  // namespace
}  // namespace allot::log
