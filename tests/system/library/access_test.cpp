#include "tests/system/library/support.hpp"

#include <fcntl.h>
#include <grp.h>

namespace allot::harness {
namespace {

class SecondUser : public testing::Test {
 protected:
  void SetUp() override {
    if (Child([] { _exit(become_second_user() ? 0 : 1); }).wait() != 0)
      GTEST_SKIP() << "only root can become another user";
    for (const Path& folder : {daemon.folder().path(), daemon.segment_dir()})
      std::filesystem::permissions(folder, std::filesystem::perms::others_exec,
                                   std::filesystem::perm_options::add);
  }

  static bool become_second_user() {
    const gid_t extra_group = 54'323;
    return setgroups(1, &extra_group) == 0 && setgid(54'322) == 0 && setuid(54'321) == 0;
  }
  static void as_second_user(const std::function<void()>& body) {
    in_child([&] {
      ASSERT_TRUE(become_second_user());
      body();
    });
  }
  void allow(const std::string& access) {
    daemon.write_config(std::string(kThreeLevels) + "[access]\n" + access);
    ASSERT_THAT(daemon.ask({"reload"}), Has(R"({"status":"ok"})"));
  }
  Json set_limit() {
    return control::call(daemon.socket(), {{"op", "limit_set"}, {"quota", "p"}, {"limit", 9}});
  }
  void expect_refusal() {
    EXPECT_THAT([&] { connect_to(daemon); },
                testing::Throws<Error>(testing::Property(&Error::status, Status::forbidden)));
    EXPECT_THAT(set_limit(), Has(R"({"status":"forbidden"})"));
  }

  Daemon daemon{kThreeLevels};
};

TEST_F(SecondUser, IsKeptFromTheSocketTheSegmentAndTheLedgerByDefault) {
  const Path segment = segment_file(daemon);
  as_second_user([&] {
    expect_refusal();
    for (const Path& path : {segment, Path(daemon.data_dir()) / "ledger/0000000001.log"}) {
      EXPECT_EQ(open(path.c_str(), O_RDONLY), -1) << path;
      EXPECT_EQ(errno, EACCES) << path;
    }
  });
}

TEST_F(SecondUser, MayReserveButNotAdministerOnceLetIn) {
  for (const char* access : {"users = [54321]", "groups = [54322]", "groups = [54323]"}) {
    allow(access);
    as_second_user([&] {
      const Client client = connect_to(daemon);
      EXPECT_TRUE(client.consume(client.quota("p"), 1) && client.sync()) << access;
      EXPECT_THAT(set_limit(), Has(R"({"status":"forbidden"})"));
      EXPECT_THAT(control::call(daemon.socket(), {{"op", "reload"}}), Has(R"({"status":"forbidden"})"));
    });
  }
  EXPECT_TRUE(settles_at(daemon, "p", {3, 0}));
  allow("users = [54320]");
  as_second_user([&] { expect_refusal(); });
}

TEST_F(SecondUser, MayAdministerOnceNamedAnAdmin) {
  allow("admins = [54321]");
  as_second_user([&] { EXPECT_THAT(set_limit(), Has(R"({"status":"ok", "limit":9})")); });
}

}  // namespace
}  // namespace allot::harness
