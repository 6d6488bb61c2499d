// The product as `cmake --install` leaves it, used from outside the checkout.
#include "tests/system/harness/matchers.hpp"

namespace allot::harness {
namespace {

class Installed : public testing::Test {
 protected:
  void SetUp() override {
    const Finished install = run({"cmake", "--install", ALLOT_BINARY_DIR, "--prefix", prefix.path()});
    ASSERT_EQ(install.code, 0) << install;
  }

  // `build` makes ./first from the example's files, with the prefix in $1 and its libraries in $2.
  void expect_example_to_work(const std::string& build) {
    const Daemon daemon("quota = [{name = 'tokens/*', limit = 5000}]", prefix.path() / "bin");
    std::filesystem::copy(ALLOT_SOURCE_DIR "/docs/examples/first", daemon.folder().path());
    const std::string flags = std::string_view(ALLOT_SANITIZE).empty() ? "" : "-fsanitize=" ALLOT_SANITIZE;
    const Finished example =
        Process({"env", "-C", daemon.folder().path(), "ALLOT_SOCKET=" + daemon.socket(), "CXXFLAGS=" + flags,
                 "sh", "-ec", build + "\n./first", "sh", prefix.path(), prefix.path() / ALLOT_LIBDIR})
            .wait(4 * kPatience);
    EXPECT_EQ(example.code, 0) << example;
    EXPECT_THAT(daemon.ask({"query", "tokens/acme"}), Has(R"({"committed":1250, "reserved":0})"));
  }

  TempDir prefix;
};

TEST_F(Installed, BuildsAProgramWithFindPackage) {
  expect_example_to_work("cmake -G Ninja -DCMAKE_PREFIX_PATH=$1 .; ninja");
}

TEST_F(Installed, BuildsAProgramWithPkgConfig) {
  expect_example_to_work(
      "c++ -std=c++20 $CXXFLAGS first.cpp -o first -Wl,-rpath,$2 $(PKG_CONFIG_PATH=$2/pkgconfig pkg-config "
      "--cflags --libs allot)");
}

TEST_F(Installed, GivesTheKnownAnswersOfAProductionTrace) {
  const std::string trace = ALLOT_SOURCE_DIR "/../shared/data/AzureLLMInferenceTrace_code.csv";
  if (!std::filesystem::exists(trace)) GTEST_SKIP() << trace << " is absent";
  Daemon daemon(R"(quota = [{name = "tokens", limit = "1T"}, {name = "tokens/*", limit = "1T"},
                            {name = "tokens/*/code", limit = "1T"}, {name = "tokens/small", limit = "1M"}])",
                prefix.path() / "bin");
  const auto replay = [&](const char* quota, const char* processes) {
    return daemon.ask({"replay", trace, "--quota", quota, "--amount", "ContextTokens+GeneratedTokens",
                       "--processes", processes});
  };
  EXPECT_THAT(replay("tokens/large/code", "4"),
              Has(R"({"requests":8819, "granted":8819, "committed":18305870})"));
  EXPECT_THAT(replay("tokens/small/code", "1"),
              Has(R"({"granted":470, "refused":8349, "committed":999996})"));

  const auto expect_totals = [&] {
    const Json books = daemon.verify().at("quotas");
    for (const auto& [name, total] : {std::pair{"tokens", 19'305'866},
                                      {"tokens/large", 18'305'870},
                                      {"tokens/large/code", 18'305'870},
                                      {"tokens/small/code", 999'996}}) {
      const Json figures{{"committed", total}, {"reserved", 0}};
      EXPECT_THAT(daemon.ask({"query", name}), Has(figures.dump()));
      EXPECT_EQ(books.at(name), figures);
    }
  };
  expect_totals();
  daemon.restart();
  expect_totals();
  daemon.kill();
  daemon.lose_segment();
  daemon.start();
  expect_totals();
}

}  // namespace
}  // namespace allot::harness
