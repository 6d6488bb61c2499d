#include "bench/harness/members.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <unistd.h>

#include <random>
#include <set>

#include "ledger/crypto/digest.hpp"

namespace allot::harness {
namespace {

Words joined(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Since 3.5 it is etcdutl that restores.
Finished run_restore(const Words& arguments) {
  const bool has_etcdutl = run({"sh", "-c", "command -v etcdutl"}).code == 0;
  return run(joined({has_etcdutl ? "etcdutl" : "etcdctl", "snapshot", "restore"}, arguments));
}

}  // namespace

const std::string& own_address() {
  static const std::string address = [] {
    std::random_device random;
    return fmt::format("127.{}.{}.{}", 1 + random() % 250, random() % 250, 1 + random() % 250);
  }();
  return address;
}

int free_port() {
  static std::set<int> given;
  for (;;) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {inet_addr(own_address().c_str())}};
    socklen_t size = sizeof address;
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    const int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(probe, generic, size) != 0 || getsockname(probe, generic, &size) != 0)
      throw std::system_error(errno, std::generic_category(), "bind");
    close(probe);
    if (given.insert(ntohs(address.sin_port)).second) return ntohs(address.sin_port);
  }
}

Members::Members(MemberOptions options) : options_(std::move(options)) {
  std::ranges::generate(client_ports_, free_port);
  std::ranges::generate(peer_ports_, free_port);
  start_all();
}

Words Members::endpoints() const {
  Words urls;
  for (const int port : client_ports_)
    urls.push_back(fmt::format("{}://{}:{}", options_.client_flags.empty() ? "http" : "https",
                               options_.client_address, port));
  return urls;
}

Words Members::identity(std::size_t member) const {
  Words peers;
  for (std::size_t i = 0; i < kCount; ++i)
    peers.push_back(fmt::format("m{}=http://{}:{}", i, own_address(), peer_ports_[i]));
  return {fmt::format("--name=m{}", member),
          fmt::format("--data-dir={}/m{}", folder_.path().native(), member),
          fmt::format("--initial-cluster={}", fmt::join(peers, ",")),
          fmt::format("--initial-advertise-peer-urls=http://{}:{}", own_address(), peer_ports_[member])};
}

void Members::start(std::size_t member) {
  Words command = joined(
      {"etcd", fmt::format("--listen-peer-urls=http://{}:{}", own_address(), peer_ports_[member]),
       "--listen-client-urls=" + endpoints()[member], "--advertise-client-urls=" + endpoints()[member]},
      identity(member));
  if (options_.hasty)
    command = joined(command, {"--heartbeat-interval=25", "--election-timeout=250", "--unsafe-no-fsync"});
  processes_.at(member).emplace(joined(command, options_.flags));
}

void Members::kill_all() {
  for (std::size_t member = 0; member < kCount; ++member) kill(member);
}

void Members::start_all() {
  for (std::size_t member = 0; member < kCount; ++member) start(member);
  for (std::optional<Process>& process : processes_) {
    const auto serves = [&] {
      return process->err().find("ready to serve client requests") != std::string::npos;
    };
    if (!eventually([&] { return serves() || !process->running(); }) || !serves())
      throw std::runtime_error("etcd, from the package etcd-server, did not start:\n" + process->err());
  }
}

void Members::wipe() const {
  for (std::size_t member = 0; member < kCount; ++member)
    std::filesystem::remove_all(folder_.path() / fmt::format("m{}", member));
}

bool Members::can_bump_revision() {
  return run_restore({"--help"}).out.find("--bump-revision") != std::string::npos;
}

void Members::restore(const Path& snapshot, const Words& flags) const {
  wipe();
  for (std::size_t member = 0; member < kCount; ++member) {
    const Finished restored = run_restore(joined(joined({snapshot}, flags), identity(member)));
    if (restored.code != 0) throw std::runtime_error(restored.err);
  }
}

Finished Members::control(const Words& arguments, std::optional<std::size_t> member,
                          std::string_view input) const {
  const Words urls = member ? Words{endpoints()[*member]} : endpoints();
  return run(
      joined(joined({"etcdctl", fmt::format("--endpoints={}", fmt::join(urls, ","))}, options_.client_flags),
             arguments),
      input);
}

std::size_t Members::leader() const {
  std::size_t member = 0;
  const auto next_leads = [&] {
    const Finished asked = control({"endpoint", "status", "-w", "json"}, member = (member + 1) % kCount);
    const Json status = asked.code == 0 ? asked.json().at(0).at("Status") : Json::object();
    return status.contains("leader") && status["leader"] == status["header"]["member_id"];
  };
  if (!eventually(next_leads)) throw std::runtime_error("etcd has no leader");
  return member;
}

std::string fleet_section(const std::string& host, const Words& endpoints, const std::string& prefix) {
  return fmt::format("\n[fleet]\nhost = '{}'\nendpoints = ['{}']\nprefix = '{}'\n", host,
                     fmt::join(endpoints, "', '"), prefix);
}

std::string billing_section(const std::string& billing_host, const std::string& url,
                            const std::string& token_file, int port, std::string_view sources) {
  return fmt::format(R"(
[[fleet.billing]]
host = '{}'
url = '{}'
token_file = '{}'
[[principal]]
name = 'fleet'
token_sha256 = '{}'
scopes = ['ingest']
tenants = ['*']
sources = [{}]
[http]
address = '{}'
port = {}
)",
                     billing_host, url, token_file, crypto::sha256_hex("secret"), sources, own_address(),
                     port);
}

}  // namespace allot::harness
