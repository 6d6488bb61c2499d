// The packages, unpacked in a folder. daemon/packaging/check.sh installs them under a real systemd.
#include "tests/system/monitor/fixture.hpp"

#include <regex>

namespace allot::harness {
namespace {

const std::string kPackaging = ALLOT_SOURCE_DIR "/daemon/packaging/";

TEST(Packages, TheConfigIsGoodWithItsExamplesSwitchedOn) {
  const std::string config =
      std::regex_replace(read_file(kPackaging + "allot.toml"), std::regex("\n#(\\S)"), "\n$1");
  const TempDir folder;
  const std::string path =
      folder.write("allot.toml", std::regex_replace(config, std::regex("allot-clients"), "root"));
  EXPECT_THAT(run({built_programs() / "allotd", "--check", "--config", path}).out, HasSubstr("ok, 4 quotas"));
}

TEST(Packages, TheUnitsAreHardened) {
  REQUIRE_PROGRAM("systemd-analyze");
  for (const char* unit : {"allot.service", "allot-envoy.service"}) {
    const Finished judged = run(
        {"systemd-analyze", "security", "--offline=true", "--threshold=20", kPackaging + "debian/" + unit});
    EXPECT_EQ(judged.code, 0) << judged;
    EXPECT_THAT(judged.err, Not(HasSubstr(std::string(unit) + ":")));
  }
}

TEST(Packages, TheCheckNamesThePackagesThatItLacks) {
  if (geteuid() != 0) GTEST_SKIP() << "it asks for root first";
  const TempDir programs;
  for (const char* name : {"bash", "dirname", "readlink"})
    std::filesystem::create_symlink(Path("/usr/bin") / name, programs.path() / name);
  const Finished check = run({"env", "PATH=" + programs.path().string(), kPackaging + "check.sh", "build"});
  EXPECT_EQ(check.code, 2);
  EXPECT_THAT(check.err, HasSubstr("apt-get install debhelper debootstrap systemd-container"));
}

TEST(Packages, HaveTheirPartsAndAnUpgradeUnderLoadLosesNothing) {
  REQUIRE_PROGRAM("dh");
  if (!std::string_view(ALLOT_SANITIZE).empty()) GTEST_SKIP() << "a sanitizer's library is a dependency";
  const TempDir folder;
  const auto shell = [&](const std::string& script) {
    const Finished finished =
        Process({"env", "-C", folder.path(), "sh", "-ec", script, "sh", kPackaging, ALLOT_BINARY_DIR})
            .wait(4 * kPatience);
    EXPECT_EQ(finished.code, 0) << finished;
    return finished.out;
  };
  shell(R"(DPKG_DEB_COMPRESSOR_TYPE=none "$1/build.sh" "$2" .)");
  EXPECT_THAT(shell("dpkg-deb -f liballot0_*.deb Depends"),
              testing::MatchesRegex("(lib(c6|gcc-s1|stdc..6) [^,]*[,\n] ?)+"));
  EXPECT_THAT(shell("dpkg-deb -c liballot-dev_*.deb"),
              AllOf(HasSubstr("allot.hpp"), HasSubstr("allot.pc"), HasSubstr("allotConfig.cmake")));
  EXPECT_THAT(shell("dpkg-deb -c allot_*.deb; dpkg-deb -I allot_*.deb conffiles postinst"),
              AllOf(HasSubstr("system/allot.service"), HasSubstr("alerts.yml"), HasSubstr("dashboard.json"),
                    HasSubstr("\n/etc/allot/allot.toml\n"), ContainsRegex("systemd-sysusers.*restart")));
  EXPECT_THAT(shell("dpkg-deb -f allot_*.deb Depends; dpkg-deb -c allot_*.deb"),
              Not(ContainsRegex("grpc|protobuf|allot-envoy")));
  if (std::filesystem::exists(built_programs() / "allot-envoy")) {
    EXPECT_THAT(
        shell(
            "dpkg-deb -c allot-envoy_*.deb; dpkg-deb -I allot-envoy_*.deb control conffiles postinst prerm"),
        AllOf(HasSubstr("bin/allot-envoy"), HasSubstr("system/allot-envoy.service"), HasSubstr("libgrpc++"),
              HasSubstr("\n/etc/allot/envoy.toml\n"), ContainsRegex("systemd-sysusers.*restart.*stop")));
  }

  const std::string unpack = "for p in *.deb; do dpkg-deb -x $p root; done";
  shell(unpack);
  Daemon daemon("quota = [{name = 'tokens', limit = '1T'}]", folder.path() / "root/usr/bin");
  const Client client = connect_to(daemon);
  std::atomic<std::uint64_t> spent = 0;
  std::jthread load([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(100us))
      spent += spend(client, "tokens", 1) ? 1 : 0;
  });
  auto standing = client.reserve(client.quota("tokens"), 1'000'000, {.ttl = 1h});
  shell("rm -r root; " + unpack);
  daemon.restart();
  ASSERT_TRUE(eventually([&, before = spent.load()] { return spent > before + 100; }));
  load = {};
  ASSERT_TRUE(standing->commit(1'000'000) && client.sync());
  EXPECT_EQ(daemon.verify()["quotas"]["tokens"]["committed"], spent + 1'000'000);
}

}  // namespace
}  // namespace allot::harness
