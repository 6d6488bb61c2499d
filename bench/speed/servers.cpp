// The only file here that includes the tests' harness, whose JSON library is slow to compile.
#include "bench/speed/servers.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

#include "bench/harness/daemon.hpp"
#include "bench/harness/members.hpp"
#include "bench/speed/case.hpp"

namespace allot::bench {
namespace {

constexpr const char* kDomain = "gateway";

void require_success(const harness::Finished& finished) {
  if (finished.code != 0) throw std::runtime_error("allot failed: " + finished.out + finished.err);
}

std::string table_settings(const Deployment& deployment) {
  const bool in_domain = !deployment.domain_prefixes.empty();
  std::string text = in_domain ? fmt::format("[[domain]]\nname = '{}'\nquotas = ['{}']\n", kDomain,
                                             fmt::join(deployment.domain_prefixes, "', '"))
                               : "";
  if (!flags().fixed_tables) return text;
  // The journal's size is the host's default, which a domain would otherwise not get.
  return text + fmt::format(
                    "[{0}segment]\nmax_quotas = {1}\nmax_holds = {2}\njournal_size = '12MiB'\n"
                    "[{0}keys]\ncapacity = {3}\n",
                    in_domain ? "domain." : "", deployment.quotas + 10'000, deployment.holds + 100'000,
                    deployment.keys + 100'000);
}

double proc_status_bytes(pid_t process, const std::string& label) {
  const std::string text = harness::read_file(fmt::format("/proc/{}/status", process));
  const std::size_t place = text.find(label);
  require(place != std::string::npos, "the daemon has gone");
  return 1024 * std::stod(text.substr(place + label.size()));
}

std::vector<struct stat> files_under(const harness::Path& folder) {
  std::vector<struct stat> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (struct stat file = {}; stat(entry.path().c_str(), &file) == 0 && S_ISREG(file.st_mode))
      files.push_back(file);
  }
  return files;
}

}  // namespace

double cpu_seconds(pid_t process) {
  clockid_t clock{};
  timespec time{};
  require(clock_getcpuclockid(process, &clock) == 0 && clock_gettime(clock, &time) == 0,
          "cannot read a process's CPU time");
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

struct Allotd::Parts {
  [[nodiscard]] harness::Path ledger() const {
    const harness::Path data = daemon->data_dir();
    return (domain.empty() ? data : data / "domains" / domain) / "ledger";
  }
  double memory_bytes(const std::string& label) {
    const pid_t pid = daemon->process().pid();
    double bytes = proc_status_bytes(pid, label) - proc_status_bytes(pid, "RssShmem:");
    for (const struct stat& file : files_under(daemon->segment_dir()))
      bytes += 512 * static_cast<double>(file.st_blocks);
    return bytes;
  }

  harness::TempDir secrets;
  std::string settings;
  std::string domain;
  std::optional<harness::Members> etcd;
  std::optional<harness::Daemon> daemon;
};

Allotd::Allotd(const Deployment& deployment) : parts_(std::make_unique<Parts>()) {
  parts_->settings = table_settings(deployment);
  if (!deployment.domain_prefixes.empty()) parts_->domain = kDomain;
  if (deployment.encrypted) {
    const std::string key = parts_->secrets.path() / "key";
    require_success(harness::run({flags().programs + "/allot", "key", "new", key}));
    parts_->settings += fmt::format("[encryption]\nkey_file = '{}'\n", key);
  }
  if (deployment.fleet) {
    parts_->etcd.emplace(harness::MemberOptions{.hasty = false});
    parts_->settings += harness::fleet_section("bench", parts_->etcd->endpoints(), "/bench/");
  }
  const harness::Daemon& daemon =
      parts_->daemon.emplace(deployment.config + parts_->settings, flags().programs);
  if (deployment.fleet) {
    require(harness::eventually([&] { return daemon.ask({"status"}).at("fleet").at("connected") == true; }),
            "the daemon did not reach etcd");
  }
}

Allotd::~Allotd() = default;

Address Allotd::address() const { return {parts_->daemon->socket(), parts_->domain}; }
pid_t Allotd::pid() const { return parts_->daemon->process().pid(); }

void Allotd::command(const std::vector<std::string>& arguments) const {
  require_success(parts_->daemon->allot(arguments));
}

double Allotd::status(const char* field) const {
  return parts_->daemon->ask({"status"}).at(field).get<double>();
}

void Allotd::reload(const std::string& config) {
  parts_->daemon->write_config(config + parts_->settings);
  command({"reload"});
}

void Allotd::while_stopped(const std::function<void()>& work) const {
  parts_->daemon->process().signal(SIGSTOP);
  siginfo_t stop{};
  require(waitid(P_PID, pid(), &stop, WSTOPPED | WEXITED | WNOWAIT) == 0 && stop.si_code == CLD_STOPPED,
          "the daemon did not stop");
  work();
  parts_->daemon->process().signal(SIGCONT);
}

double Allotd::restart_ms(bool keep_segment) {
  parts_->daemon->kill();
  if (!keep_segment) parts_->daemon->lose_segment();
  return in_ms(timed([this] { parts_->daemon->start(); }));
}

double Allotd::ledger_bytes() const {
  double bytes = 0;
  for (const struct stat& file : files_under(parts_->ledger())) bytes += static_cast<double>(file.st_size);
  return bytes;
}

std::size_t Allotd::ledger_files() const { return files_under(parts_->ledger()).size(); }
double Allotd::memory_bytes() const { return parts_->memory_bytes("VmRSS:"); }
double Allotd::peak_memory_bytes() const { return parts_->memory_bytes("VmHWM:"); }

struct RedisServer::Parts {
  harness::TempDir folder;
  std::optional<harness::Process> process;
};

RedisServer::RedisServer() : parts_(std::make_unique<Parts>()) {
  harness::Process& server = parts_->process.emplace(
      harness::Words{"redis-server", "--port", "0", "--unixsocket", socket(), "--dir", parts_->folder.path(),
                     "--appendonly", "yes", "--appendfsync", "everysec", "--save", ""});
  const auto listens = [&] { return server.out().find("eady to accept connections") != std::string::npos; };
  require(harness::eventually([&] { return listens() || !server.running(); }) && server.running(),
          "redis-server did not start");
}

RedisServer::~RedisServer() = default;

std::string RedisServer::socket() const { return parts_->folder.path() / "redis.sock"; }
pid_t RedisServer::pid() const { return parts_->process->pid(); }

}  // namespace allot::bench
