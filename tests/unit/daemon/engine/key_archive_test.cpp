// The archive at its real sizes, which the simulator shrinks.
#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

// Spread so evenly that all chunks of the index fill at once.
shm::KeyClaim nth_key(std::uint32_t number) { return {number, number * 0x9e37'79b9, 1}; }

TEST(KeyArchive, HasRoomForTheKeysThatItWasSureOfWhileItsWholeIndexSplits) {
  constexpr std::uint32_t kKeysPerRound = 20'000;
  constexpr std::uint32_t kKeys = 13 * kKeysPerRound;
  Rig rig(quota("q", "limit = 1") + "[segment]\nmax_holds = 200_000\nmax_threads = 8\n");
  Context& context = rig.engine().context;
  KeyArchivist archive(context);
  archive.start();
  for (std::uint32_t number = 0; number < kKeys; ++number) {
    if (number % kKeysPerRound == 0) {
      shm::Extents extents = context.segment.published_extents();
      extents.key_chunks = archive.chunks() + archive.spare_chunks_for(kKeysPerRound);
      context.segment.resize(extents);
      archive.make_sure_of(kKeysPerRound);
    }
    archive.add(nth_key(number), {number, 1, 1}, shm::SlotState::committed, context.now.ms);
  }
  ASSERT_EQ(context.damage, "");
  for (std::uint32_t number = 0; number < kKeys; ++number) {
    const std::optional<shm::KeyMatch> match = shm::find_ended_key(context.segment, nth_key(number));
    ASSERT_TRUE(match && match->id.slot == number) << number;
  }
  EXPECT_FALSE(shm::find_ended_key(context.segment, nth_key(kKeys)));
}

}  // namespace
}  // namespace allot::engine
