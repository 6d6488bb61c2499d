#pragma once

#include "tests/system/library/support.hpp"
#include "tests/system/metering/fixture.hpp"

#include <absl/strings/str_replace.h>
#include <grp.h>

namespace allot::harness {

inline constexpr uid_t kAcme = 54'331;
inline constexpr uid_t kRival = 54'332;
inline constexpr uid_t kStaff = 54'333;  // in [access], and in no domain

inline const std::string kQuotas = R"(
quota = [{name = 'tokens', limit = 1000}, {name = 'tokens/*', limit = 700}, {name = 'tokens/rival', limit = 600},
         {name = 'jobs', limit = 2, kind = 'concurrency'}, {name = 'private/*', limit = 1_000_000}]
[access]
users = [54333]
)";
inline const std::string kAcmeDomain = R"(
[[domain]]
name = 'acme'
users = [54331]
quotas = ['tokens/acme', 'private/acme', 'jobs']
)";
inline const std::string kRivalDomain = R"(
[[domain]]
name = 'rival'
groups = [54332]
quotas = ['tokens/rival', 'private/rival', 'jobs']
)";
inline const std::string kTwoDomains = kQuotas + kAcmeDomain + kRivalDomain;

inline std::string edited(const std::string& config, const char* from, const std::string& to) {
  EXPECT_THAT(config, HasSubstr(from));
  return absl::StrReplaceAll(config, {{from, to}});
}

// As an admin, unless the process has become somebody else.
inline Client attach_to(const Daemon& daemon, const std::string& domain = "") {
  return Client::connect({.socket = daemon.socket(), .patience = 30s, .domain = domain});
}

inline Status consume(const Client& client, const char* quota, std::uint64_t amount) {
  return client.consume(client.quota(quota), amount).status();
}

// Takes all that it can get, `step` at a time.
inline std::uint64_t exhaust(const Client& client, const char* quota, std::uint64_t step) {
  std::uint64_t granted = 0;
  while (client.consume(client.quota(quota), step, {.wait = 300ms})) granted += step;
  return granted;
}

// The descriptor that any client is given.
inline shm::Descriptor segment_of(const Daemon& daemon, const std::string& domain = "") {
  std::vector<shm::Descriptor> files;
  control::call(daemon.socket(), {{"op", "attach"}, {"layout", shm::kLayoutVersion}, {"domain", domain}}, 30s,
                &files);
  return std::move(files.at(0));
}

class Users : public testing::Test {
 protected:
  void SetUp() override {
    if (Child([] { _exit(become(kAcme) ? 0 : 1); }).wait() != 0)
      GTEST_SKIP() << "only root can become another user";
    for (const Path& folder : {daemon.folder().path(), daemon.segment_dir()})
      std::filesystem::permissions(folder, std::filesystem::perms::others_exec,
                                   std::filesystem::perm_options::add);
  }

  static bool become(uid_t user) {
    return setgroups(0, nullptr) == 0 && setgid(user) == 0 && setuid(user) == 0;
  }
  static std::function<void()> acting_as(uid_t user, const std::function<void()>& body) {
    return [=] {
      ASSERT_TRUE(become(user));
      body();
    };
  }
  static void as(uid_t user, const std::function<void()>& body) { in_child(acting_as(user, body)); }

  Json call(const Json& request) const { return control::call(daemon.socket(), request); }
  std::uint64_t rebuilds(const char* domain) const {
    return call({{"op", "status"}, {"domain", domain}}).value("rebuilds", 0);
  }
  void reload(const std::string& config) {
    daemon.write_config(config);
    ASSERT_THAT(daemon.ask({"reload"}), Has(R"({"status":"ok"})"));
  }

  Daemon daemon{kTwoDomains};
};

}  // namespace allot::harness
