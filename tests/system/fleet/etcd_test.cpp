// The client against the real server.
#include <httplib.h>

#include <csignal>
#include <future>

#include "daemon/etcd/batches.hpp"
#include "daemon/etcd/watcher.hpp"
#include "tests/system/fleet/fixture.hpp"

namespace allot::harness {
namespace {

using fleet::Transaction;

class EtcdClient : public FleetTest {
 protected:
  EtcdClient() { std::signal(SIGPIPE, SIG_IGN); }

  fleet::Cluster cluster_{{.host = "a", .endpoints = shared_members().endpoints()}};
  fleet::Etcd etcd_{cluster_, 20s};
  const std::string key_ = prefix_ + "key";
};

template <class Call>
std::string problem_of(const Call& call) {
  try {
    call();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "none";
}

TEST_F(EtcdClient, ALostCompareWritesNothing) {
  const fleet::TransactionResult first = etcd_.run(Transaction().if_revision(key_, 0).put(key_, "one"));
  EXPECT_TRUE(first.succeeded);
  EXPECT_FALSE(etcd_.run(Transaction().if_revision(key_, 0).put(key_, "two")).succeeded);
  EXPECT_FALSE(etcd_.run(Transaction().if_revision(key_, first.revision + 1).put(key_, "two")).succeeded);
  EXPECT_FALSE(etcd_.run(Transaction().if_value(key_, "other").put(key_, "two")).succeeded);
  EXPECT_FALSE(etcd_.run(Transaction().if_value(key_ + "-absent", "").put(key_, "two")).succeeded);
  const fleet::TransactionResult both =
      etcd_.run(Transaction()
                    .nest(Transaction().if_revision(key_, 0).put(key_, "two"))
                    .nest(Transaction().if_revision(key_, first.revision).put(key_ + "2", "x")));
  EXPECT_FALSE(both.steps.at(0).succeeded);
  EXPECT_TRUE(both.steps.at(1).succeeded);
  EXPECT_EQ(shared_members().control({"get", "--print-value-only", key_}).out, "one\n");
}

TEST_F(EtcdClient, EachWriteOfABatchGoesByItsOwnConditions) {
  etcd_.run(Transaction().put(key_, "").put(key_ + "7", "old"));
  std::vector<Transaction> writes;
  std::vector<Transaction> reads;
  for (int each = 0; each < 500; ++each) {
    const std::string key = key_ + std::to_string(each);
    writes.emplace_back().if_absent(key).if_present(each == 400 ? key : key_).put(key, "new");
    reads.emplace_back().get(key);
  }
  EXPECT_FALSE(write_each(cluster_, 20s, writes, Transaction().if_absent(key_), fleet::Order::any));
  const std::vector<bool> held = write_each(cluster_, 20s, writes, {}, fleet::Order::any).value();
  const std::vector<fleet::StepResult> found = read_each(cluster_, 20s, reads);
  for (int each = 0; each < 500; ++each) {
    EXPECT_EQ(held.at(each), each != 7 && each != 400) << each;
    EXPECT_EQ(found.at(each).item().value, each == 7 ? "old" : each == 400 ? "" : "new") << each;
  }
}

TEST_F(EtcdClient, ListsInPagesAndALeaseTakesItsKeys) {
  const fleet::LeaseId lease = etcd_.grant(60s);
  for (int page = 0; page < 3; ++page) {
    Transaction puts;
    for (int i = 0; i < 100; ++i) puts.put(fmt::format("{}{}-{}", prefix_, page, i), "v", lease);
    etcd_.run(puts);
  }
  int seen = 0;
  etcd_.for_each(prefix_, [&](const fleet::KeyValue&) { ++seen; });
  EXPECT_EQ(seen, 300);
  EXPECT_TRUE(etcd_.keep_alive(lease));
  etcd_.revoke(lease);
  EXPECT_FALSE(etcd_.keep_alive(lease));
  EXPECT_EQ(etcd_.run(Transaction().count(prefix_)).steps.at(0).count, 0);
}

TEST_F(EtcdClient, PassesOverADeadEndpointButNeverRepeatsAWriteThatMayHaveLanded) {
  Relay relay(shared_members());
  fleet::Cluster cluster({.endpoints = {fmt::format("http://{}:{}", own_address(), free_port()),
                                        relay.endpoints()[0], shared_members().endpoints()[1]}});
  cluster.endpoint = 0;
  fleet::Etcd etcd(cluster, 300ms);
  relay.set_trap("request_put", Relay::Trap::answer);
  EXPECT_THAT(problem_of([&] { etcd.run(Transaction().put(key_, "once")); }), HasSubstr("no answer"));
  EXPECT_EQ(cluster.requests, 2);
  EXPECT_EQ(cluster.endpoint, 2);
  ASSERT_TRUE(eventually([&] { return relay.has_caught(); }));
  EXPECT_EQ(etcd_.run(Transaction().get(key_)).steps.at(0).item().value, "once");
}

TEST_F(EtcdClient, AWatchResumesAndSaysWhenCompactionTookEvents) {
  Relay relay(shared_members());
  fleet::Cluster cluster({.endpoints = relay.endpoints()});
  std::atomic<int> sum = 0;
  std::atomic<int> gaps = 0;
  const auto put = [&](int value) {
    return etcd_.run(Transaction().put(key_, std::to_string(value))).revision;
  };
  fleet::Watcher watcher(
      cluster, prefix_, put(1), [&](const fleet::KeyValue& item) { sum += std::stoi(item.value); },
      [&] { ++gaps; });
  const auto comes_back_with = [&](int total) {
    relay.mend();
    return eventually([&] {
      watcher.reconnect();
      return eventually([&] { return sum == total; }, 1s);
    });
  };
  put(2);
  ASSERT_TRUE(eventually([&] { return sum == 2; }));
  relay.cut();
  put(4);
  put(8);
  ASSERT_TRUE(comes_back_with(2 + 4 + 8));
  const int gaps_before = gaps;
  relay.cut();
  put(16);
  etcd_.compact(put(32));
  for (std::size_t member = 0; member < Members::kCount; ++member)
    shared_members().control({"get", key_}, member);
  EXPECT_TRUE(comes_back_with(2 + 4 + 8 + 32));
  EXPECT_GT(gaps, gaps_before);
}

class Certificates {
 public:
  Certificates() {
    make("ca", "/CN=ca", {});
    make("stranger", "/CN=stranger", {});
    make("server", "/O=etcd",
         {"-CA", path("ca.pem"), "-CAkey", path("ca.key"), "-addext",
          "subjectAltName=IP:::1,IP:" + own_address()});
    make("client", "/O=allot", {"-CA", path("ca.pem"), "-CAkey", path("ca.key")});
    make("intermediate", "/CN=intermediate", {"-CA", path("ca.pem"), "-CAkey", path("ca.key")});
    make("leaf", "/O=allot", {"-CA", path("intermediate.pem"), "-CAkey", path("intermediate.key")});
    folder.write("chain.pem", read_file(path("leaf.pem")) + read_file(path("intermediate.pem")));
    make("named", "/CN=allot", {"-CA", path("ca.pem"), "-CAkey", path("ca.key")});
  }

  [[nodiscard]] std::string path(const std::string& name) const { return folder.path() / name; }

  [[nodiscard]] MemberOptions for_members(const std::string& address = own_address()) const {
    return {.client_address = address,
            .flags = {"--cert-file=" + path("server.pem"), "--key-file=" + path("server.key"),
                      "--client-cert-auth", "--trusted-ca-file=" + path("ca.pem"), "--bcrypt-cost=4"},
            .client_flags = {"--cacert=" + path("ca.pem"), "--cert=" + path("client.pem"),
                             "--key=" + path("client.key")}};
  }

  TempDir folder;

 private:
  void make(const std::string& name, const std::string& subject, Words more) const {
    more.insert(more.begin(),
                {"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                 "-subj", subject, "-keyout", path(name + ".key"), "-out", path(name + ".pem")});
    const Finished made = run(more);
    EXPECT_EQ(made.code, 0) << made;
  }
};

TEST_F(EtcdClient, SpeaksTlsAsAUserWhoHasOnlyThePrefix) {
  const Certificates files;
  Members members(files.for_members());
  const config::FleetSettings good{
      .endpoints = members.endpoints(),
      .tls = {files.path("ca.pem"), files.path("client.pem"), files.path("client.key")},
      .user = "allot",
      .password_file = files.folder.write("password", "first\n")};
  fleet::Cluster cluster(good);
  fleet::Etcd etcd(cluster, 20s);
  EXPECT_TRUE(etcd.run(Transaction().put(key_, "before etcd asks for a password")).succeeded);
  for (const Words& step :
       std::vector<Words>{{"user", "add", "root:root"},
                          {"user", "add", "allot:first"},
                          {"role", "add", "allot"},
                          {"role", "grant-permission", "allot", "--prefix", "readwrite", prefix_},
                          {"user", "grant-role", "allot", "allot"},
                          {"auth", "enable"}}) {
    ASSERT_EQ(members.control(step).code, 0) << step[0];
  }
  EXPECT_TRUE(etcd.run(Transaction().put(key_, "after")).succeeded);
  EXPECT_THAT(problem_of([&] { etcd.run(Transaction().get("/others")); }), HasSubstr("permission denied"));

  std::atomic<int> events = 0;
  fleet::Watcher watcher(
      cluster, prefix_, etcd.run(Transaction().get(key_)).revision, [&](const fleet::KeyValue&) { ++events; },
      [] {});
  etcd.run(Transaction().put(key_, "watched"));
  EXPECT_TRUE(eventually([&] { return events == 1; }));

  // This ends the tokens too.
  ASSERT_EQ(
      members.control({"--user=root:root", "user", "passwd", "allot", "--interactive=false"}, 0, "second\n")
          .code,
      0);
  files.folder.write("password", "second\n");
  watcher.reconnect();
  EXPECT_TRUE(etcd.run(Transaction().put(key_, "renewed")).succeeded);
  EXPECT_TRUE(eventually([&] { return events == 2; }));

  const auto problem_with = [&](const std::function<void(config::FleetSettings&)>& change) {
    config::FleetSettings settings = good;
    change(settings);
    fleet::Cluster other(settings);
    return problem_of([&] { fleet::Etcd(other, 20s).run(Transaction().get(key_)); });
  };
  EXPECT_THAT(problem_with([&](auto& it) { it.tls.ca_file = files.path("stranger.pem"); }),
              HasSubstr("authority"));
  EXPECT_THAT(problem_with([&](auto& it) { it.tls = {it.tls.ca_file}; }), HasSubstr("etcd at"));
  EXPECT_THAT(problem_with([&](auto& it) { it.tls.private_key = files.path("ca.key"); }),
              HasSubstr("cannot use"));
  EXPECT_THAT(problem_with([&](auto& it) {
                it.tls = {it.tls.ca_file, files.path("named.pem"), files.path("named.key")};
              }),
              HasSubstr("CommonName"));
  EXPECT_THAT(problem_with([&](auto& it) { it.password_file = files.folder.write("wrong", "x"); }),
              HasSubstr("authentication failed"));
  EXPECT_THAT(problem_with([&](auto& it) { it.user.clear(); }), HasSubstr("user name is empty"));

  const std::string keys = fmt::format(
      "ca_file = '{}'\ncertificate = '{}'\nprivate_key = '{}'\nuser = 'allot'\npassword_file = '{}'\n",
      files.path("ca.pem"), files.path("client.pem"), files.path("client.key"), files.path("password"));
  const Daemon& a = join("a", shared_quota("q", "limit = 100"), members.endpoints(), keys);
  const Daemon& b = join("b", shared_quota("q", "limit = 100"), members.endpoints(), keys);
  EXPECT_TRUE(spends(a, "q", 1));
  EXPECT_TRUE(spends(b, "q", 99));
  EXPECT_EQ(spend_until(a, "q", Status::exhausted), 0);

  const Path snapshot = files.folder.path() / "snapshot";
  EXPECT_THAT(b.ask({"free", "q", "50"}), Has(R"({"status": "ok"})"));
  ASSERT_TRUE(lists(a, R"({"quotas": [{"spent": 50}]})"));
  ASSERT_EQ(members.control({"--user=root:root", "snapshot", "save", snapshot}, 0).code, 0);
  ASSERT_TRUE(spends(a, "q", 40));
  members.kill_all();
  members.restore(snapshot, Members::can_bump_revision()
                                ? Words{"--bump-revision=1000000000", "--mark-compacted"}
                                : Words{});
  members.start_all();
  EXPECT_TRUE(spends(b, "q", 10));
  EXPECT_EQ(spend_until(b, "q", Status::exhausted) + spend_until(a, "q", Status::exhausted), 0);
}

std::string problem_reaching(const std::string& endpoint, const config::ClientTls& tls = {}) {
  fleet::Cluster cluster({.endpoints = {endpoint}, .tls = tls});
  return problem_of([&] { fleet::Etcd(cluster, 20s).run(Transaction().get("key")); });
}

// The second is an IPv4 address on loopback, written as an IPv6 address that has letters.
TEST_F(EtcdClient, ReachesAnIpv6AddressAndSendsItsCertificatesChain) {
  const std::string mapped = fmt::format("[::ffff:{}]", own_address());
  EXPECT_EQ(problem_reaching(fmt::format("http://{}:{}", mapped, shared_members().port(0))), "none");
  if (httplib::Server().bind_to_any_port("::1") < 0) GTEST_SKIP() << "this machine has no IPv6 loopback";
  const Certificates files;
  const Members members(files.for_members("[::1]"));
  const std::string endpoint = members.endpoints()[0];
  EXPECT_EQ(
      problem_reaching(endpoint, {files.path("ca.pem"), files.path("chain.pem"), files.path("leaf.key")}),
      "none");
  EXPECT_NE(
      problem_reaching(endpoint, {files.path("ca.pem"), files.path("leaf.pem"), files.path("leaf.key")}),
      "none");
}

// A server of the test's own, in the place of an etcd.
template <class Server = httplib::Server>
class Impostor {
 public:
  template <class... Arguments>
  explicit Impostor(const httplib::Server::Handler& handler, Arguments... arguments) : server_(arguments...) {
    server_.Post(".*", handler);
    port = server_.bind_to_any_port("127.0.0.1");
    serving_ = std::async(std::launch::async, [this] { return server_.listen_after_bind(); });
    EXPECT_TRUE(eventually([this] { return server_.is_running(); }));
  }
  ~Impostor() { server_.stop(); }

  int port = 0;

 private:
  Server server_;
  std::future<bool> serving_;
};

TEST_F(EtcdClient, RefusesACertificateForAnotherName) {
  const Certificates files;
  const std::string certificate = files.path("server.pem");
  const std::string key = files.path("server.key");
  const Impostor<httplib::SSLServer> other([](const auto&, auto&) {}, certificate.c_str(), key.c_str());
  for (const char* host : {"127.0.0.1", "localhost", "[::ffff:7f00:1]"}) {
    EXPECT_THAT(problem_reaching(fmt::format("https://{}:{}", host, other.port), {files.path("ca.pem")}),
                HasSubstr("mismatch"));
  }
}

TEST_F(EtcdClient, RefusesAnAnswerThatNestsWithoutEnd) {
  const Impostor<> deep([](const httplib::Request&, httplib::Response& response) {
    response.body = R"({"error":)" + std::string(500'000, '[') + std::string(500'000, ']') + "}";
  });
  EXPECT_THAT(problem_reaching(fmt::format("http://127.0.0.1:{}", deep.port)), HasSubstr("it answered"));
}

TEST_F(EtcdClient, AStatusThatIsKeptForRootIsNoFailure) {
  const Impostor<> strict([](const httplib::Request&, httplib::Response& response) {
    response.status = 403;
    response.body = R"({"code":7,"message":"etcdserver: permission denied"})";
  });
  fleet::Cluster cluster({.endpoints = {fmt::format("http://127.0.0.1:{}", strict.port)}});
  fleet::Etcd etcd(cluster, 20s);
  EXPECT_FALSE(etcd.status());
  EXPECT_THROW(etcd.run(fleet::Transaction().get("/key")), fleet::Unreachable);
}

TEST_F(EtcdClient, NamesTheSettingThatTurnsTheJsonGatewayOn) {
  const TempDir folder;
  const std::string endpoint = fmt::format("http://{}:{}", own_address(), free_port());
  const std::string peer = fmt::format("http://{}:{}", own_address(), free_port());
  const Process etcd(
      {"etcd", "--config-file",
       folder.write("etcd.yml", fmt::format("data-dir: {0}/data\nenable-grpc-gateway: false\n"
                                            "listen-client-urls: {1}\nadvertise-client-urls: {1}\n"
                                            "listen-peer-urls: {2}\ninitial-advertise-peer-urls: {2}\n"
                                            "initial-cluster: default={2}\n",
                                            folder.path().native(), endpoint, peer))});
  ASSERT_TRUE(eventually([&] { return etcd.err().find("ready to serve") != std::string::npos; }))
      << etcd.err();
  EXPECT_THAT(problem_reaching(endpoint), HasSubstr("enable-grpc-gateway: true"));
}

// Only the newest releases of etcd keep compaction for root, so a proxy gives their answer.
TEST_F(EtcdClient, ACompactionThatIsDeniedIsReportedWithItsCureUntilOneWorks) {
  std::atomic<bool> denies = true;
  const Impostor<> proxy([&](const httplib::Request& request, httplib::Response& response) {
    if (request.path == "/v3/watch" || (denies && request.path == "/v3/kv/compaction")) {
      response.status = 403;
      response.body = R"({"code":7,"message":"etcdserver: permission denied"})";
    } else if (const auto result = httplib::Client(shared_members().endpoints()[0])
                                       .Post(request.path, request.body, "application/json")) {
      response.status = result->status;
      response.body = result->body;
    }
  });
  Daemon& a = join("a", "", {fmt::format("http://127.0.0.1:{}", proxy.port)}, "compact_every = '1s'\n");
  EXPECT_TRUE(shows(a, R"({"connected": true, "compaction_failing": true})"));
  EXPECT_THAT(a.allot({"fleet", "status"}).out, HasSubstr("--auto-compaction-retention"));
  EXPECT_THAT(a.log(), HasSubstr("error: cannot compact"));
  denies = false;
  EXPECT_TRUE(shows(a, R"({"compaction_failing": false})"));
  a.stop();
}

}  // namespace
}  // namespace allot::harness
