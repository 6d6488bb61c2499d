#include "tests/sim/vandal.hpp"

#include <cstring>

namespace allot::sim {
namespace {

std::uint64_t word_at(std::span<const std::byte> bytes, std::size_t offset) {
  std::uint64_t word = 0;
  std::memcpy(&word, &bytes[offset], sizeof word);
  return word;
}

// Random bits rarely get past the first check, so most values are nearly right.
std::uint64_t wrong_value(Machine& machine, std::uint64_t right, std::uint64_t neighbour) {
  const std::array<std::uint64_t, 9> values = {machine.random(),
                                               0,
                                               UINT64_MAX,
                                               machine.below(16),
                                               right ^ std::uint64_t{1} << machine.below(64),
                                               right ^ std::uint64_t{1} << machine.below(20),
                                               right + machine.below(33) - 16,
                                               UINT64_MAX >> machine.below(64),
                                               neighbour};
  return values[machine.below(values.size())];
}

}  // namespace

bool write_to_a_counter(World& world) {
  Machine& machine = world.machine;
  if (machine.served == nullptr) return false;
  const shm::Segment& segment = machine.served->segment;
  shm::Record& own = segment.records[machine.below(segment.records.size())];
  if (!is_open(own)) return false;
  const std::span<shm::Record> shards = segment.shards_of(own);
  shm::Record& record = shards.empty() || machine.one_in(3) ? own : shards[machine.below(shards.size())];
  const shm::Counter right{record.counter.load()};
  const std::uint64_t flipped = 1 + machine.below(machine.one_in(2) ? 7 : shm::kMaxAmount);
  const bool in_committed = machine.one_in(2);
  const auto version = machine.one_in(2) ? right.version() : static_cast<std::uint32_t>(machine.random());
  record.counter.reset(shm::Counter::of(right.committed() ^ (in_committed ? flipped : 0),
                                        right.reserved() ^ (in_committed ? 0 : flipped), version)
                           .bits);
  world.oracle.trusts_counters = false;
  world.note("a counter is overwritten");
  return true;
}

void write_anywhere(World& world, const Place& next) {
  Machine& machine = world.machine;
  if (machine.served == nullptr || machine.served != machine.file) return;
  for (std::size_t actor = 1; actor < kActors; ++actor) {
    world.kill(actor);
    world.clients[actor - 1].assign({});
  }
  world.oracle.trusts_counters = world.oracle.trusts_segment = false;

  Memory& memory = *machine.served;
  const bool ambush = next.memory == &memory && machine.one_in(2);
  const Part part = ambush ? next.part : static_cast<Part>(machine.below(kParts));
  const std::span<std::byte> bytes = memory.bytes_of(part);
  const auto any_offset = [&] { return machine.below(bytes.size() / 8) * 8; };
  std::size_t offset = ambush ? (next.offset - memory.start_of(part)) / 8 * 8 : any_offset();
  for (std::size_t words = machine.one_in(8) ? 1 + machine.below(64) : 1; words > 0 && offset < bytes.size();
       --words, offset += 8) {
    const std::uint64_t value = wrong_value(machine, word_at(bytes, offset), word_at(bytes, any_offset()));
    std::memcpy(&bytes[offset], &value, sizeof value);
    world.note("overwritten: " + Place{&memory, memory.start_of(part) + offset, part}.describe());
  }
}

}  // namespace allot::sim
