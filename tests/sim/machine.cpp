#include "tests/sim/machine.hpp"

#include <fmt/core.h>

#include <cstring>

namespace allot::sim {
namespace {

struct PartInfo {
  const char* name;
  std::size_t element_bytes;
};
constexpr std::array<PartInfo, kParts> kPartInfo = {{{"header", sizeof(shm::Header)},
                                                     {"lane", sizeof(shm::Journal)},
                                                     {"block", sizeof(shm::Block)},
                                                     {"record", sizeof(shm::Record)},
                                                     {"index", sizeof(std::uint32_t)},
                                                     {"page", sizeof(shm::Page)},
                                                     {"slot", sizeof(shm::Slot)},
                                                     {"overflow", sizeof(shm::SharedItem)},
                                                     {"chain", sizeof(std::uint64_t)},
                                                     {"directory", sizeof(std::uint16_t)},
                                                     {"chunk", sizeof(shm::KeyChunk)}}};

const PartInfo& info_of(Part part) { return kPartInfo[static_cast<std::size_t>(part)]; }

}  // namespace

Memory::Memory(const shm::Identity& identity)
    : lines_(shm::Segment::size_of(identity.geometry) / sizeof(Line)),
      allocated_(bytes().size()),
      segment(lines_.data(), identity) {
  const std::array<const void*, kParts> starts = {segment.header,
                                                  segment.journals.data(),
                                                  segment.slot_pool.blocks.data(),
                                                  segment.records.data(),
                                                  segment.name_index.data(),
                                                  segment.pages.data(),
                                                  segment.slots.data(),
                                                  segment.slot_overflows[0].data(),
                                                  segment.key_chains.data(),
                                                  segment.key_directory.data(),
                                                  segment.key_chunks.data()};
  for (std::size_t part = 0; part < kParts; ++part)
    starts_[part] = static_cast<const std::byte*>(starts[part]) - bytes().data();
  starts_.back() = bytes().size();
  if (!std::ranges::is_sorted(starts_)) throw std::logic_error("`Part` is not in the order of the layout");
}

bool Memory::allocate(std::span<const std::span<std::byte>> parts) {
  failed_allocations += is_full ? 1 : 0;
  if (is_full) return false;
  for (const std::span<std::byte> part : parts) {
    if (part.empty()) continue;
    const std::span<char> marks = std::span(allocated_).subspan(part.data() - bytes().data(), part.size());
    allocated_bytes_ += std::ranges::count(marks, 0);
    std::ranges::fill(marks, 1);
  }
  return true;
}

std::span<std::byte> Memory::bytes_of(Part part) {
  return bytes().first(starts_[static_cast<std::size_t>(part) + 1]).subspan(start_of(part));
}

Part Memory::part_at(std::size_t offset) const {
  const std::size_t* next = starts_.data() + 1;
  while (offset >= *next) ++next;
  return static_cast<Part>(next - starts_.data() - 1);
}

std::size_t Place::element() const { return (offset - memory->start_of(part)) / info_of(part).element_bytes; }

std::size_t Place::within() const { return (offset - memory->start_of(part)) % info_of(part).element_bytes; }

const shm::Record* Place::record() const {
  for (const std::span<shm::Record> table : {memory->segment.records, memory->segment.shards}) {
    const std::size_t from_start = &memory->bytes()[offset] - reinterpret_cast<std::byte*>(table.data());
    if (from_start < table.size_bytes()) return &table[from_start / sizeof(shm::Record)];
  }
  return nullptr;
}

std::string Place::describe() const {
  std::array<std::uint64_t, 2> words{};
  const std::span<std::byte> rest = memory->bytes().subspan(offset);
  std::memcpy(words.data(), rest.data(), std::min(sizeof words, rest.size()));
  return fmt::format("{}[{}]+{} = {:x} {:x}", info_of(part).name, element(), within(), words[0], words[1]);
}

void Machine::step_wall_clock(std::int64_t step_ms) {
  wall_offset_ms_ += step_ms;
  wall_doubt_ms_ += std::abs(step_ms);
}

shm::Now Machine::now_in(const Memory& memory) const {
  // Not through `load`, which would be a shared access: a real client reads the offset once, to attach.
  std::int64_t offset_ns = 0;
  std::memcpy(&offset_ns, static_cast<const void*>(&memory.segment.header->clock_offset_ns),
              sizeof offset_ns);
  const std::uint64_t ns = static_cast<std::uint64_t>(monotonic_ns_) + static_cast<std::uint64_t>(offset_ns);
  return {ns / 1'000'000, ns / 1000};
}

std::uint64_t Machine::steady_us() const {
  std::uint64_t latest_us = 0;
  for (const Memory& memory : memories_) latest_us = std::max(latest_us, now_in(memory).us);
  return latest_us;
}

Place Machine::locate(const void* address) {
  for (Memory& memory : memories_) {
    const std::size_t offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(memory.bytes().data());
    if (offset < memory.bytes().size()) return {&memory, offset, memory.part_at(offset)};
  }
  return {};
}

}  // namespace allot::sim
