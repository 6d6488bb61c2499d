#include "ledger/log/scanner.hpp"
#include "tests/fuzz/target.hpp"

#include <sys/mman.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <sstream>

namespace allot::fuzz {
namespace {

// No fuzzer guesses a checksum, so without this it would never get past the first one.
std::string with_sound_checksums(std::string file) {
  log::FileHeader head;
  if (file.size() < sizeof head) return file;
  std::memcpy(&head, file.data(), sizeof head);
  std::uint64_t previous = head.checksum = log::own_checksum(head);
  std::memcpy(file.data(), &head, sizeof head);
  log::FrameHeader frame;
  for (std::size_t offset = sizeof head; offset + sizeof frame <= file.size();
       offset += frame.frame_bytes()) {
    std::memcpy(&frame, file.data() + offset, sizeof frame);
    frame.previous_checksum = previous;
    frame.payload_checksum =
        log::checksum_of(bytes_in(std::string_view(file).substr(offset + sizeof frame, frame.payload_bytes)));
    previous = frame.checksum = log::checksum_of(frame, {head.ledger_id, head.number, offset});
    std::memcpy(file.data() + offset, &frame, sizeof frame);
  }
  return file;
}

// As recovery reads one file. Returns the length of its sound part.
std::uint64_t parse_file(std::string_view bytes, const std::function<void(const log::Frame&)>& visit) {
  static const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("ledger", MFD_CLOEXEC));
  log::File stored(log::local_disk(), path, log::Disk::Mode::write);
  stored.truncate(0);
  stored.write(0, bytes_in(bytes));
  log::FileHeader head;
  bytes.copy(reinterpret_cast<char*>(&head), sizeof head);
  log::Scanner file(std::move(stored), head.number);
  if (!file.has_header()) throw file.corrupt();
  while (const auto frame = file.next()) {
    if (frame->kind != log::FrameKind::seal) visit(*frame);
  }
  if (file.proves_synced(file.position(), head.ledger_id)) throw file.corrupt();
  return file.offset();
}

bool parses(std::string_view file) {
  // A compressed file's payloads are not its own bytes.
  if (file.find("ALLOTZST") != std::string_view::npos) return false;
  std::vector<std::uint64_t> ends;
  std::uint64_t sound_bytes = 0;
  try {
    sound_bytes = parse_file(file, [&](const log::Frame& frame) {
      const std::size_t start = frame.offset + sizeof(log::FrameHeader);
      insist(ends.empty() || frame.offset >= ends.back(), "frames follow each other");
      insist(text_in(frame.payload) == file.substr(start, frame.payload.size()),
             "a payload is the file's own bytes");
      ends.push_back(start + frame.payload.size());
    });
  } catch (const log::Corrupt&) {
    return false;
  } catch (const log::UnsupportedVersion&) {
    return false;
  }
  insist(sound_bytes <= file.size() && (ends.empty() || ends.back() <= sound_bytes),
         "the sound part holds its frames");
  std::size_t frames = 0;
  const std::uint64_t again = parse_file(file.substr(0, sound_bytes), [&](const log::Frame&) { ++frames; });
  insist(again == sound_bytes && frames == ends.size(), "cutting the tail loses nothing");
  return true;
}

bool parse_as_it_is_and_mended(std::string_view input) {
  parses(input);
  return parses(with_sound_checksums(std::string(input)));
}

}  // namespace

Target ledger_file() {
  Target target{parse_as_it_is_and_mended};
  for (const char* name : {"0000000001.log", "0000000002.log"}) {
    std::ostringstream bytes;
    bytes << std::ifstream(std::filesystem::path(ALLOT_SOURCE_DIR) / "tests/unit/ledger/log/golden" / name,
                           std::ios::binary)
                 .rdbuf();
    target.seeds.push_back(bytes.str());
  }
  return target;
}

}  // namespace allot::fuzz
