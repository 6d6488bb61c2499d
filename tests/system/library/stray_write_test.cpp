#include "shm/ops/quota_index.hpp"
#include "tests/system/library/support.hpp"

#include <fmt/core.h>

#include <random>

namespace allot::harness {
namespace {

TEST(StrayWrite, ToACounterIsRepairedCountedAndLogged) {
  const Daemon daemon(kThreeLevels);
  const Client client = connect_to(daemon);
  const Quota quota = client.quota("p/t/x");
  ASSERT_TRUE(client.consume(quota, 70));
  const Hold hold = client.reserve(quota, 5, {.ttl = 1h}).value();
  const shm::Mapping mapping = map_segment(daemon);
  const shm::Segment& segment = mapping.segment();
  shm::WideWord& counter =
      segment.records[shm::find_quota(segment, segment.hasher.name("p/t"))->quota].counter;
  std::uint64_t repairs = 0;
  for (const shm::u128 stray : {shm::u128{0}, ~shm::u128{0}}) {
    counter.reset(stray);
    EXPECT_TRUE(settles_at(daemon, "p/t", {70, 5}));
    EXPECT_EQ(status_of(daemon, "repairs"), ++repairs);
  }
  const Words dump{"ledger", "dump", "--json", "--data-dir", daemon.data_dir(), "--kind", "repair"};
  ASSERT_TRUE(client.sync());
  EXPECT_THAT(daemon.allot(dump).json_lines().at(0), Has(R"({"quotas":{"p/t":75}})"));
  EXPECT_EQ(status_of(daemon, "rebuilds"), 0);
}

TEST(OddRequests, GetAnAnswerWhateverTheirFieldsHold) {
  Daemon daemon(kThreeLevels);
  const Json sound = {{"quota", "p"}, {"amount", 0}, {"limit", 9}, {"layout", 0}, {"id", "r00000000001-0-1"}};
  const Json oddities =
      Json::parse(R"([null, -1, 1e300, 18446744073709551615, "", "\u0000/*//", [[]], [-1], {}])");
  const std::map<std::string, Words> fields_of{{"attach", {"op", "layout"}},
                                               {"explain", {"quota", "amount"}},
                                               {"fate", {"id", "commit"}},
                                               {"free", {"quota", "amount", "key"}},
                                               {"holds", {"quota", "after"}},
                                               {"list", {"prefix", "after"}},
                                               {"limit_set", {"quota", "limit", "ttl_ms", "actor"}},
                                               {"limit_unset", {"quota", "reason"}}};
  std::string not_invalid;
  for (const auto& [op, fields] : fields_of) {
    for (const std::string& field : fields) {
      for (const Json& oddity : oddities) {
        Json request = sound;
        request["op"] = op;
        request[field] = oddity;
        const std::string status = control::call(daemon.socket(), request).at("status");
        if (status != "invalid")
          not_invalid += fmt::format("{} {}={}: {}\n", op, field, oddity.dump(), status);
      }
    }
  }
  EXPECT_EQ(not_invalid, R"(explain amount=18446744073709551615: never_fits
fate commit=[-1]: unknown_reservation
free amount=18446744073709551615: exceeds_usage
free key=[-1]: ok
holds quota=null: ok
holds quota="": ok
holds quota="\u0000/*//": ok
holds after=null: ok
holds after=18446744073709551615: ok
limit_set actor=null: ok
limit_set actor="": ok
limit_set actor="\u0000/*//": ok
limit_unset reason=null: ok
limit_unset reason="": ok
limit_unset reason="\u0000/*//": ok
list prefix=null: ok
list prefix="": ok
list prefix="\u0000/*//": ok
list after=null: ok
list after=18446744073709551615: ok
)");
  EXPECT_EQ(daemon.stop().code, 0);
  EXPECT_THAT(daemon.verify(), Has(R"({"status":"ok", "quotas":{"p":{"committed":0}}})"));
}

using Parts = std::vector<std::span<std::byte>>;

struct PartOfSegment {
  const char* name;
  Parts (*bytes)(const shm::Segment&);
  friend std::ostream& operator<<(std::ostream& out, const PartOfSegment& part) { return out << part.name; }
};

Parts bytes_of(auto... tables) { return {std::as_writable_bytes(tables)...}; }

template <auto... Members>
Parts bytes_of_members(const shm::Segment& segment) {
  return bytes_of(segment.*Members...);
}

using shm::Segment;
const std::array<PartOfSegment, 9> kParts{{
    {"header", [](const Segment& all) { return bytes_of(std::span(all.header, 1)); }},
    {"lanes", bytes_of_members<&Segment::journals>},
    {"pools", [](const Segment& all) { return bytes_of(all.slot_pool.blocks, all.page_pool.blocks); }},
    {"records", bytes_of_members<&Segment::records>},
    {"names", bytes_of_members<&Segment::name_index>},
    {"journal", bytes_of_members<&Segment::pages>},
    {"slots",
     [](const Segment& all) {
       return std::apply([&](auto... more) { return bytes_of(all.slots, more...); }, all.slot_overflows);
     }},
    {"keys", bytes_of_members<&Segment::key_chains, &Segment::key_directory, &Segment::key_ring,
                              &Segment::key_chunks>},
    {"everything",
     [](const Segment& all) {
       Parts parts = all.parts();
       parts.push_back(std::as_writable_bytes(std::span(all.header, 1)));
       std::erase_if(parts, [](std::span<std::byte> part) { return part.empty(); });
       return parts;
     }},
}};

class Scribbling : public testing::TestWithParam<PartOfSegment> {
 protected:
  static constexpr const char* kQuotas =
      "quota = [{name = 'p', limit = '100T'}, {name = 'p/*', limit = '10T', window = '100ms', weight = 1},"
      "  {name = 'p/strict', durability = 'strict', window = 'none'}, {name = 'rate', rate = '1000/s'},"
      "  {name = 'jobs', limit = 1, kind = 'concurrency'}, {name = 'calm', limit = 1000}]\n";

  // This client shares the damage, so it may crash or spin. Only the daemon must not.
  [[noreturn]] void keep_busy() const {
    close(STDERR_FILENO);
    const Client client = Client::connect({.socket = daemon.socket(), .patience = 10ms});
    const std::array quotas{client.quota("p/a"), client.quota("p/strict"), client.quota("rate"),
                            client.quota("jobs")};
    for (std::uint64_t round = 0;; ++round) {
      const std::string key = round % 3 == 0 ? std::to_string(round) : "";
      if (round % 7 == 0) std::ignore = client.consume(quotas[round % 4], 1);
      auto hold = client.reserve(quotas[round % 4], 1, {.ttl = 20ms, .key = key, .wait = 1ms});
      if (hold && round % 5 == 0 && hold->extend(10ms)) hold->detach();
      if (hold && round % 5 == 1) std::ignore = hold->commit();
      if (round % 32 == 0) std::this_thread::sleep_for(1ms);
    }
  }

  // Noise, and the values that are most likely to pass for sound ones, at rising densities.
  static void scribble(const Parts& parts, std::mt19937_64& random) {
    for (std::size_t one_in = 4096; one_in > 0; one_in /= 4) {
      for (const std::span<std::byte> part : parts) {
        const std::span words(reinterpret_cast<std::uint64_t*>(part.data()), part.size() / 8);
        for (std::size_t count = words.size() / one_in + 1; count > 0; --count) {
          std::uint64_t& word = words[random() % words.size()];
          const std::array<std::uint64_t, 6> values{random(),
                                                    0,
                                                    UINT64_MAX,
                                                    random() % 8,
                                                    word ^ std::uint64_t{1} << random() % 64,
                                                    words[random() % words.size()]};
          word = values[random() % values.size()];
        }
      }
      std::this_thread::sleep_for(15ms);
    }
  }

  Daemon daemon{std::string(kQuotas) + kSmallSegment + "retention = '50ms'\n"};
};

TEST_P(Scribbling, NeitherCrashesNorHangsTheDaemonAndServiceComesBack) {
  ASSERT_THAT(daemon.ask({"consume", "calm", "7"}), Has(R"({"status":"ok"})"));
  std::mt19937_64 random(testing::UnitTest::GetInstance()->random_seed() * GTEST_FLAG_GET(shuffle));
  {
    const shm::Mapping mapping = map_segment(daemon);
    const Child busy([&] { keep_busy(); });
    ASSERT_TRUE(eventually([&] { return status_of(daemon, "reserves") > 100; }));
    scribble(GetParam().bytes(view_in_use(mapping)), random);
  }
  for (const char* op : {"status", "list", "holds"})
    EXPECT_THAT(control::call(daemon.socket(), {{"op", op}}), Has(R"({"status":"ok"})")) << daemon.log();

  const auto serves = [&] {
    return daemon.allot({"consume", "p/a", "1", "--key", std::to_string(random())}).code == 0 &&
           daemon.ask({"query", "calm"}).value("committed", 0) == 7;
  };
  EXPECT_TRUE(eventually(serves, 20s)) << daemon.ask({"consume", "p/a", "1", "--key", "k"}) << daemon.log();
  EXPECT_EQ(daemon.stop().code, 0) << daemon.log();
  EXPECT_THAT(daemon.verify(), Has(R"({"status":"ok", "quotas":{"calm":{"committed":7}}})"));
  daemon.start();
}

INSTANTIATE_TEST_SUITE_P(Over, Scribbling, testing::ValuesIn(kParts), testing::PrintToStringParamName());

}  // namespace
}  // namespace allot::harness
