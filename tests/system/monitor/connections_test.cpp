// What callers that stall, flood or speak HTTP's rarer forms get, and what they leave for others.
#include "shm/layout/mapping.hpp"
#include "tests/system/monitor/fixture.hpp"

#include <poll.h>
#include <sys/resource.h>
#include <sys/un.h>

namespace allot::harness {
namespace {

using testing::EndsWith;
using testing::StartsWith;

class Connections : public testing::Test {
 protected:
  Connections() {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }

  static std::string config() {
    std::string more = "[ledger]\nfile_size = '4KiB'\n";
    for (const auto& [name, quota] :
         {std::array{"one", "*"}, {"two", "*"}, {"three", "*"}, {"scoped", "many"}}) {
      more += fmt::format(
          "[[principal]]\nname = '{}'\ntoken_sha256 = '{}'\nscopes = ['reserve']\nquotas = ['{}']\n", name,
          crypto::sha256_hex(name), quota);
    }
    return watched_config(more);
  }

  template <class Address>
  static shm::Descriptor dial(int family, const Address& address, const std::string& bytes) {
    shm::Descriptor made(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const timeval patience{kPatience.count(), 0};
    setsockopt(made.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    EXPECT_EQ(connect(made.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    send(made.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    return made;
  }
  [[nodiscard]] shm::Descriptor dial_http(const std::string& bytes) const {
    const auto port = static_cast<std::uint16_t>(std::stoi(url_.substr(url_.rfind(':') + 1)));
    return dial(AF_INET, sockaddr_in{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}, bytes);
  }
  [[nodiscard]] shm::Descriptor dial_socket(const std::string& bytes) const {
    sockaddr_un address{.sun_family = AF_UNIX};
    daemon_.socket().copy(address.sun_path, sizeof address.sun_path - 1);
    return dial(AF_UNIX, address, bytes);
  }
  static std::string all_from(const shm::Descriptor& peer) {
    std::string all;
    std::array<char, 4096> bytes{};
    for (ssize_t size = 0; (size = recv(peer.get(), bytes.data(), bytes.size(), 0)) > 0;)
      all.append(bytes.data(), size);
    return all;
  }
  static std::string request(const std::string& line, const std::string& token,
                             const std::string& headers = "") {
    return line + " HTTP/1.1\r\nHost: allot\r\nConnection: close\r\nAuthorization: Bearer " + token + "\r\n" +
           headers + "\r\n";
  }
  [[nodiscard]] std::string answer_to(const std::string& line, const std::string& token = "watcher",
                                      const std::string& headers = "") const {
    return all_from(dial_http(request(line, token, headers)));
  }
  [[nodiscard]] std::string gate(const std::string& token) const {
    return answer_to("POST /v1/gate", token, "Allot-Quota: many/" + token + "\r\n");
  }
  void stall_in_bodies(const std::string& token, int connections = 520) {
    for (int count = 0; count < connections; ++count)
      held_.push_back(dial_http(request("POST /v1/consume", token, "Content-Length: 100\r\n") + "{"));
  }
  void fill_a_ledger_file() const {
    for (int count = 0; count < 6; ++count)
      ASSERT_EQ(daemon_.allot({"limit", "set", "jobs", "2", "--reason", std::string(900, 'x')}).code, 0);
  }

  Daemon daemon_{config()};
  std::string url_ = address_of(daemon_);
  std::vector<shm::Descriptor> held_;
};

TEST_F(Connections, OnePrincipalCannotTakeThemAll) {
  stall_in_bodies("one", 400);
  ASSERT_TRUE(
      eventually([&] { return answer_to("GET /v1/quotas/jobs", "one").starts_with("HTTP/1.1 429"); }));
  EXPECT_THAT(gate("one"), AllOf(StartsWith("HTTP/1.1 429"), HasSubstr("384 requests")));
  stall_in_bodies("one", 120);
  EXPECT_THAT(answer_to("GET /healthz", ""), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(gate("two"), StartsWith("HTTP/1.1 200"));
  held_.clear();
  EXPECT_TRUE(eventually([&] { return gate("one").starts_with("HTTP/1.1 200"); }));
}

TEST_F(Connections, NorCanSeveralThatStall) {
  const shm::Descriptor slow = dial_http(request("POST /v1/consume", "three", "Content-Length: 29\r\n"));
  stall_in_bodies("one");
  stall_in_bodies("two");
  EXPECT_THAT(answer_to("GET /healthz", ""), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(gate("three"), StartsWith("HTTP/1.1 200"));
  send(slow.get(), R"({"quota":"many/a","amount":1})", 29, MSG_NOSIGNAL);
  EXPECT_THAT(all_from(slow), StartsWith("HTTP/1.1 200"));
}

TEST_F(Connections, LeaveTheLedgerItsDescriptorsUnderALowLimit) {
  daemon_.stop();
  const Process limited({"sh", "-c", R"(ulimit -n 256; exec "$@")", "sh", built_programs() / "allotd",
                         "--config", daemon_.config_path(), "--data-dir", daemon_.data_dir(), "--socket",
                         daemon_.socket()});
  url_ = daemon_.ask({"status", "--wait", "60s"}).at("http");
  for (int count = 0; count < 400; ++count) {
    held_.push_back(dial_http(""));
    held_.push_back(dial_socket(count % 2 == 0 ? "" : "{"));
  }
  fill_a_ledger_file();
  EXPECT_THAT(daemon_.ask({"consume", "many/a", "1"}), Has(R"({"status": "ok"})"));
  EXPECT_THAT(gate("one"), StartsWith("HTTP/1.1 200"));
  EXPECT_TRUE(std::filesystem::exists(daemon_.data_dir() + "/ledger/0000000002.log"));
  EXPECT_THAT(limited.err(),
              AllOf(HasSubstr("limit of 256 open files"), Not(HasSubstr("Too many open files"))));
}

// To open a named pipe is to wait for ever, as for a disk that hangs.
TEST_F(Connections, LookupsThatWaitForTheDiskAreBoundedAndDelayNoDecision) {
  fill_a_ledger_file();
  daemon_.stop();
  const Path index = Path(daemon_.data_dir()) / "index";
  std::filesystem::remove_all(index);
  std::filesystem::create_directory(index);
  ASSERT_EQ(mkfifo((index / "0000000001.idx").c_str(), 0600), 0);
  daemon_.start();
  url_ = address_of(daemon_);
  std::vector<pollfd> waiting;
  for (int count = 0; count < 140; ++count) {
    held_.push_back(dial_http(request("GET /v1/reservations/r00000000001-5-7", "one")));
    waiting.push_back({held_.back().get(), POLLIN});
  }
  ASSERT_GT(poll(waiting.data(), waiting.size(), 60'000), 0);
  const auto refused = std::ranges::find_if(waiting, [](const pollfd& each) { return each.revents != 0; });
  EXPECT_THAT(all_from(held_[refused - waiting.begin()]), StartsWith("HTTP/1.1 429"));
  EXPECT_THAT(gate("two"), StartsWith("HTTP/1.1 200"));
  const std::string id = daemon_.ask({"reserve", "many/a", "1", "--ttl", "1h"}).at("id");
  EXPECT_THAT(answer_to("POST /v1/reservations/" + id + "/commit", "two"), StartsWith("HTTP/1.1 200"));
  const std::string event = R"({"specversion":"1.0","id":"1","source":"s","type":"calls","subject":"acme",)"
                            R"("time":"2024-01-05T00:00:00Z","data":{"quantity":1}})";
  EXPECT_EQ(daemon_.allot({"ingest", "-"}, event + "\n").code, 0);
}

TEST_F(Connections, HeadIsGetWithNoBody) {
  EXPECT_THAT(answer_to("HEAD /healthz"),
              AllOf(StartsWith("HTTP/1.1 200"), HasSubstr("Content-Length: 16\r\n"),
                    ContainsRegex("Date: [A-Za-z]{3}, .* GMT"), EndsWith("\r\n\r\n")));
  EXPECT_THAT(answer_to("HEAD /metrics"), AllOf(StartsWith("HTTP/1.1 200"), EndsWith("\r\n\r\n")));
  EXPECT_THAT(answer_to("HEAD /metrics", ""), AllOf(StartsWith("HTTP/1.1 401"), EndsWith("\r\n\r\n")));
  EXPECT_THAT(answer_to("HEAD /v1/gate", "one"),
              AllOf(StartsWith("HTTP/1.1 405"), HasSubstr("Allow: POST\r\n")));
  EXPECT_THAT(answer_to("POST /healthz"), HasSubstr("Allow: GET, HEAD\r\n"));
  // With an empty line before the second request, as some clients send.
  EXPECT_THAT(
      all_from(dial_http("HEAD /healthz HTTP/1.1\r\nHost: a\r\n\r\n\r\n" + request("GET /healthz", ""))),
      AllOf(HasSubstr("\r\n\r\nHTTP/1.1 200"), EndsWith("\"ok\"}\n")));
}

TEST_F(Connections, ATargetMayBeInAbsoluteForm) {
  EXPECT_THAT(answer_to("GET http://allot:8780/healthz"), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(answer_to("GET HTTPS://[::1]/status?range=odd"), HasSubstr("range is recent or long"));
  EXPECT_THAT(answer_to("GET http://allot"), StartsWith("HTTP/1.1 302"));
  EXPECT_THAT(answer_to("GET http://allot?to=/healthz"), StartsWith("HTTP/1.1 302"));
}

TEST_F(Connections, AnUnknownCodingOrParameterIsRefused) {
  EXPECT_THAT(answer_to("POST /v1/consume", "one", "Transfer-Encoding: gzip\r\n"),
              StartsWith("HTTP/1.1 501"));
  for (const char* line : {"GET /status?qouta=a", "GET /metrics?qouta=a"})
    EXPECT_THAT(answer_to(line), AllOf(StartsWith("HTTP/1.1 400"), HasSubstr("qouta")));
}

}  // namespace
}  // namespace allot::harness
