#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "ledger/log/reader.hpp"
#include "ledger/log/writer.hpp"
#include "tests/unit/ledger/log/crashable_disk.hpp"

namespace allot::log {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Texts = std::vector<std::string>;

inline const std::string dir = "/data/ledger";

inline Bytes bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

inline std::string text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

inline std::vector<std::vector<std::byte>> checkpoint(const Texts& parts) {
  std::vector<std::vector<std::byte>> payloads;
  for (const auto& part : parts) payloads.emplace_back(bytes(part).begin(), bytes(part).end());
  return payloads;
}

inline Writer open_writer(Disk& disk, const std::string& directory = dir, std::uint64_t ledger_id = 7) {
  return {disk, recover(disk, directory, [](const Frame&) {}, {ledger_id, 0}).state};
}

inline Texts replayed(Disk& disk, const std::string& directory = dir) {
  Texts texts;
  recover(disk, directory, [&](const Frame& frame) { texts.push_back(text(frame.payload)); });
  return texts;
}

inline Texts rest_of(Reader& reader, Position limit = std::numeric_limits<Position>::max()) {
  Texts texts;
  while (const auto frame = reader.next(limit)) texts.push_back(text(frame->payload));
  return texts;
}

inline Texts history(Disk& disk, const std::string& directory = dir) {
  Reader reader(directory, disk);
  return rest_of(reader);
}

// File N holds checkpoint "sN" (but the first has none), then "aN" and "bN", at N, N + 0.1 and N + 0.2 s.
inline void write_files(Disk& disk, std::int64_t count, const std::string& directory = dir,
                        std::uint64_t id = 7) {
  Writer writer = open_writer(disk, directory, id);
  for (std::int64_t number = 1; number <= count; ++number) {
    const std::string suffix = std::to_string(number);
    if (number > 1) writer.rotate(checkpoint({"s" + suffix}), number * 1000);
    writer.flush();
    writer.append(bytes("a" + suffix), number * 1000 + 100);
    writer.append(bytes("b" + suffix), number * 1000 + 200);
    ASSERT_TRUE(writer.flush());
  }
}

inline std::vector<std::byte>& file_bytes(CrashableDisk& disk, std::uint64_t number) {
  return disk.contents(file_path(dir, number));
}

inline void damage(CrashableDisk& disk, std::uint64_t number, std::string_view payload) {
  auto& file = file_bytes(disk, number);
  file.at(text(file).find(payload)) ^= std::byte{1};
}

class TempFolder {
 public:
  TempFolder() {
    if (::mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
  }
  ~TempFolder() { std::filesystem::remove_all(path_); }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "allot-log-XXXXXX";
};

}  // namespace allot::log
