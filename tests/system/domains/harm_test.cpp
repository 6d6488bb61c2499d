#include "tests/system/domains/fixture.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <random>
#include <semaphore>

namespace allot::harness {
namespace {

class Harm : public Users {
 protected:
  void expect_rival_unharmed() {
    as(kRival, [&] {
      const Client client = attach_to(daemon);
      EXPECT_EQ(consume(client, "tokens/rival", 1), Status::ok);
      EXPECT_TRUE(client.free(client.quota("tokens/rival"), 1));
      const Json long_request{{"op", "status"}, {"padding", std::string(200'000, ' ')}};
      EXPECT_THAT(control::call(daemon.socket(), long_request, 20s), Has(R"({"status":"ok", "rebuilds":0})"));
    });
    EXPECT_EQ(rebuilds("host"), 0U);
  }

  void expect_rebuild_after(const std::function<void(const shm::Descriptor&, off_t bytes)>& damage) {
    const std::uint64_t before = rebuilds("acme");
    as(kAcme, [&] {
      const shm::Descriptor file = segment_of(daemon);
      damage(file, lseek(file.get(), 0, SEEK_END));
    });
    ASSERT_TRUE(eventually([&] { return rebuilds("acme") > before; })) << daemon.log();
  }

  shm::Descriptor dial_and_send(const std::string& bytes) const {
    sockaddr_un address{.sun_family = AF_UNIX};
    daemon.socket().copy(address.sun_path, sizeof address.sun_path - 1);
    shm::Descriptor socket(::socket(AF_UNIX, SOCK_STREAM, 0));
    EXPECT_EQ(connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    return socket;
  }

  // `hog` returns once it has all that it can get, and keeps that while the rival is tried.
  void expect_no_harm_from(const std::function<std::shared_ptr<void>()>& hog) {
    const Common<std::atomic<int>> stage;
    Child child(acting_as(kAcme, [&] {
      const std::shared_ptr<void> kept = hog();
      *stage = 1;
      EXPECT_TRUE(eventually([&] { return *stage == 2; }));
    }));
    ASSERT_TRUE(eventually([&] { return *stage == 1; }));
    expect_rival_unharmed();
    *stage = 2;
    EXPECT_EQ(child.wait(), 0);
  }

  std::shared_ptr<void> flood_with(const std::string& request) const {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    auto sockets = std::make_shared<std::vector<shm::Descriptor>>();
    while (sockets->size() < 1100) sockets->push_back(dial_and_send(request));
    EXPECT_THAT(call({{"op", "status"}}), Has(R"({"status":"busy"})"));
    return sockets;
  }
};

TEST_F(Harm, ADamagedFileIsRebuiltWithItsLedgerStateAndNobodyElseNotices) {
  std::string id;
  {
    const Client client = attach_to(daemon, "acme");
    ASSERT_EQ(consume(client, "private/acme", 40), Status::ok);
    id = client.reserve(client.quota("private/acme"), 2, {.ttl = 1h}).value().detach();
    ASSERT_TRUE(client.sync());
  }
  expect_rebuild_after([](const auto& file, off_t) { EXPECT_EQ(ftruncate(file.get(), 0), 0); });
  expect_rebuild_after([](const auto& file, off_t) { EXPECT_EQ(ftruncate(file.get(), 4096), 0); });
  expect_rebuild_after([](const auto& file, off_t bytes) {
    EXPECT_EQ(ftruncate(file.get(), 0) + ftruncate(file.get(), bytes), 0);
  });
  expect_rebuild_after([](const auto& file, off_t bytes) {
    EXPECT_EQ(fallocate(file.get(), FALLOC_FL_KEEP_SIZE, bytes, bytes), 0);
  });
  expect_rebuild_after([](const auto& file, off_t bytes) {
    EXPECT_EQ(fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 4096, bytes), 0);
  });
  expect_rebuild_after([](const auto& file, off_t bytes) {
    std::vector<std::uint64_t> noise(bytes / 8);
    std::ranges::generate(noise, std::mt19937_64(7));
    EXPECT_GT(pwrite(file.get(), noise.data(), bytes, 0), 0);
  });
  expect_rival_unharmed();
  as(kAcme, [&] {
    const Client client = attach_to(daemon);
    EXPECT_EQ(counted(client, "private/acme"), (Figures{40, 2}));
    EXPECT_TRUE(client.find(id).value().commit());
  });
  EXPECT_EQ(daemon.stop().code, 0) << daemon.log();
}

TEST_F(Harm, ForgedLimitsTakeNoMoreOfAPoolThanTheDomainsOwnLimit) {
  as(kAcme, [&] {
    const Client client = attach_to(daemon);
    const Quota tokens = client.quota("tokens/acme");
    ASSERT_TRUE(client.query(tokens));
    EXPECT_EQ(consume(client, "tokens", 1), Status::forbidden);
    const shm::Descriptor file = segment_of(daemon);
    const shm::Mapping mapping(file, shm::read_identity(file));
    const shm::Segment& segment = mapping.segment();
    const auto lift = [&](const char* name) {
      for (shm::Record& record : segment.records) {
        if (record.name.load() != segment.hasher.name(name)) continue;
        for (auto* word : {&record.limit, &record.effective_limit, &record.ceiling}) word->store(1'000'000);
      }
    };
    // First past its own limit while it still asks for allowances, and then past the allowance too.
    for (int round = 0; round < 90; ++round) {
      lift("tokens/acme");
      if (consume(client, "tokens/acme", 10) != Status::ok) break;
    }
    lift("tokens/acme");
    lift("tokens");
    if (Result<Hold> hold = client.reserve(tokens, 5000, {.ttl = 1h})) {
      EXPECT_TRUE(client.sync());  // so that the hold is in the ledger state by itself
      std::ignore = hold->commit();
      EXPECT_FALSE(client.sync(5s));
    }
  });
  for (int start = 0; start < 2; ++start, daemon.restart()) {
    const Client rival = attach_to(daemon, "rival");
    EXPECT_EQ(rival.consume(rival.quota("tokens/rival"), 150, {.wait = 20s}).status(), Status::ok);
  }
  const Json booked = daemon.verify()["domains"]["acme"]["quotas"]["tokens/acme"];
  EXPECT_LE(booked.at("committed").get<int>() + booked.at("reserved").get<int>(), 700);
}

TEST_F(Harm, UnfinishedLongRequestsHoldUpOnlyTheirOwnDomain) {
  expect_no_harm_from([&] { return flood_with(std::string(70'000, ' ')); });
}

TEST_F(Harm, DescriptorsThatAreNeverReadCountAgainstTheirOwnDomain) {
  expect_no_harm_from(
      [&] { return flood_with(Json{{"op", "attach"}, {"layout", shm::kLayoutVersion}}.dump() + '\n'); });
}

TEST_F(Harm, HoardedJournalsAreOnlyTheirOwnDomains) {
  daemon.write_config(kQuotas + kRivalDomain + kAcmeDomain + "segment.max_threads = 16\n");
  daemon.restart();
  expect_no_harm_from([&] {
    const Client client = attach_to(daemon);
    Status status = Status::ok;
    for (int threads = 0; threads < 100 && status == Status::ok; ++threads) {
      std::binary_semaphore tried(0);
      std::thread([&status, &tried, client] {
        status = consume(client, "private/acme", 1);
        tried.release();
        pause();
      }).detach();
      tried.acquire();
    }
    EXPECT_EQ(status, Status::table_full);
    return nullptr;
  });
}

TEST_F(Harm, ADomainWithNoPlaceForItsNextSegmentWaitsAloneAndComesBack) {
  const TempDir outer("/dev/shm");
  const Path folder = outer.path() / "acme";
  std::filesystem::create_directory(folder);
  const std::string config =
      kQuotas + kRivalDomain + kAcmeDomain + "segment.directory = '" + folder.string() + "'\n";
  daemon.write_config(config);
  daemon.restart();
  std::filesystem::remove_all(folder);
  ASSERT_TRUE(
      eventually([&] { return daemon.log().find("unavailable until there is room") != std::string::npos; }));
  as(kAcme, [&] { EXPECT_THAT(call({{"op", "status"}}), Has(R"({"status":"unavailable"})")); });
  expect_rival_unharmed();
  reload(edited(config, "limit = 700", "limit = 70"));
  std::filesystem::create_directory(folder);
  ASSERT_TRUE(eventually([&] { return rebuilds("acme") == 1; }));
  EXPECT_THAT(daemon.ask({"query", "tokens/acme"}), Has(R"({"limit":70})"));
}

}  // namespace
}  // namespace allot::harness
