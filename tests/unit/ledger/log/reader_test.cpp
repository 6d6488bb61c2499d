#include "tests/unit/ledger/log/support.hpp"

namespace allot::log {
namespace {

class LogReader : public testing::Test {
 protected:
  LogReader() { write_files(disk, 3); }

  Frame find(const std::string& payload) {
    Reader reader(dir, disk);
    for (;;) {
      const Frame frame = reader.next().value();
      if (text(frame.payload) == payload) return {frame.kind, frame.position, frame.end};
    }
  }

  CrashableDisk disk;
};

TEST_F(LogReader, StartsAtAnyPosition) {
  const Texts all = history(disk);
  ASSERT_THAT(all, ElementsAre("a1", "b1", "s2", "a2", "b2", "s3", "a3", "b3"));
  Reader reader(dir, disk);
  Position position = 0;
  for (auto first = all.begin(); first != all.end(); ++first) {
    for (const Position last = find(*first).position; position <= last; ++position) {
      reader.seek(position);
      ASSERT_EQ(rest_of(reader), Texts(first, all.end())) << position;
    }
  }
}

TEST_F(LogReader, StartsAtTheCheckpointBeforeAPosition) {
  Reader reader(dir, disk);
  reader.seek_file(find("b2").position);
  EXPECT_THAT(rest_of(reader, find("a2").end), ElementsAre("s2", "a2"));
}

TEST_F(LogReader, StartsAtATimeThoughTheClockSteppedBack) {
  Writer writer = open_writer(disk);
  writer.rotate(checkpoint({"s4"}), 500);
  writer.flush();
  Reader reader(dir, disk);
  reader.seek_time(3101);
  EXPECT_THAT(rest_of(reader), ElementsAre("b3", "s4"));
  reader.seek_time(2200);
  EXPECT_EQ(text(reader.next()->payload), "b2");
  reader.seek_time(9000);
  EXPECT_FALSE(reader.next());
  writer.append(bytes("early"), 8999);
  writer.append(bytes("late"), 9000);
  writer.flush();
  EXPECT_THAT(rest_of(reader), ElementsAre("late"));
}

TEST_F(LogReader, ReadsOneFrameAtItsPosition) {
  Reader reader(dir, disk);
  for (const std::string payload : {"b3", "a1", "b2", "a2"}) {
    EXPECT_EQ(text(reader.read_at(find(payload).position).payload), payload);
  }
  EXPECT_THROW(reader.read_at(find("a2").position + 1), Corrupt);
  EXPECT_THROW(reader.read_at(std::numeric_limits<Position>::max()), Corrupt);
}

TEST_F(LogReader, FollowsAGrowingLogUpToAPosition) {
  Writer writer = open_writer(disk);
  Reader reader(dir, disk);
  reader.seek(writer.durable());
  disk.fail_operation(disk.operations(), CrashableDisk::Fault::short_write);
  const Position end = writer.append(bytes("c3"), 1);
  disk.complete(0);
  EXPECT_FALSE(reader.next());
  EXPECT_EQ(reader.unread_bytes(), 25);
  writer.rotate(checkpoint({"s4"}), 2);
  writer.flush();
  EXPECT_THAT(rest_of(reader, end), ElementsAre("c3"));
  EXPECT_THAT(rest_of(reader), ElementsAre("s4"));
}

TEST_F(LogReader, SeesNoDamageWheneverTheWriterActs) {
  for (std::uint64_t delay = 0, acted = 1; acted > delay; ++delay) {
    CrashableDisk live = disk;
    Writer writer = open_writer(live);
    live.before_operation(live.operations() + delay, [&] {
      ++acted;
      writer.append(bytes("c3"), 1);
      writer.flush();
      writer.rotate(checkpoint({"s4"}), 2);
      writer.flush();
    });
    EXPECT_GE(history(live).size(), 8);
  }
}

TEST_F(LogReader, NamesAMissingFile) {
  disk.remove(file_path(dir, 2));
  EXPECT_THAT([&] { history(disk); },
              ThrowsMessage<Corrupt>(AllOf(HasSubstr("0000000002.log"), HasSubstr("missing"))));
}

TEST_F(LogReader, NamesAFileThatLostWholeFrames) {
  file_bytes(disk, 1).resize(find("a1").end);
  EXPECT_THAT([&] { history(disk); },
              ThrowsMessage<Corrupt>(HasSubstr("0000000001.log is corrupt at offset 122")));
}

TEST_F(LogReader, RefusesAFileOfAnotherLedger) {
  write_files(disk, 3, "/other", 8);
  file_bytes(disk, 3) = disk.contents(file_path("/other", 3));
  EXPECT_THAT([&] { history(disk); }, ThrowsMessage<Corrupt>(HasSubstr("another ledger")));
}

TEST_F(LogReader, RefusesAFileFromAForkOfTheSameLedger) {
  {
    Writer fork = open_writer(disk, "/fork");
    fork.append(bytes("A1"), 1100);
    fork.append(bytes("b1"), 1200);
    fork.flush();
  }
  file_bytes(disk, 1) = disk.contents(file_path("/fork", 1));
  EXPECT_THAT([&] { history(disk); }, ThrowsMessage<Corrupt>(HasSubstr("hash chain")));
}

TEST_F(LogReader, SaysWhenWhatItWantsWasPruned) {
  Reader reader(dir, disk);
  disk.remove(file_path(dir, 1));
  disk.remove(file_path(dir, 2));
  EXPECT_THROW(rest_of(reader), Pruned);
  EXPECT_THROW(reader.seek(0), Pruned);
  EXPECT_THAT(history(disk), ElementsAre("s3", "a3", "b3"));
}

TEST_F(LogReader, RefusesAFolderWithNoLog) {
  EXPECT_THAT([&] { history(disk, "/data"); },
              ThrowsMessage<std::system_error>(HasSubstr("find a log in /data")));
}

}  // namespace
}  // namespace allot::log
