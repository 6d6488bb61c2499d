#include "bench/metering/rig.hpp"

#include "ledger/crypto/digest.hpp"
#include "ledger/crypto/keyring.hpp"

#include <fcntl.h>
#include <fmt/compile.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <fstream>
#include <thread>

namespace allot::bench {
namespace {

constexpr const char* kToken = "benchmark";
constexpr const char* kConfig = R"(
[[quota]]
name = "tokens/*"
limit = "200T"
[[quota]]
name = "other"
limit = 1000
[[meter]]
name = "tokens"
unit = "token"
quota = "tokens/{{tenant}}"
[[price]]
meter = "tokens"
version = "a"
unit_price = "0.000002"
[billing]
idle_after = "0s"
[http]
port = 0
[[principal]]
name = "benchmark"
token_sha256 = "{}"
scopes = ["ingest", "read", "operate"]
tenants = ["*"]
)";

// The number that follows the last `label` in a file, or 0.
double number_after(const std::filesystem::path& path, std::string_view label) {
  std::ostringstream bytes;
  bytes << std::ifstream(path).rdbuf();
  const std::string text = bytes.str();
  const std::size_t at = text.rfind(label);
  return at == std::string::npos ? 0 : std::stod(text.substr(at + label.size()));
}

}  // namespace

Scratch::Scratch() {
  std::string name = std::filesystem::temp_directory_path() / "allot-bench-XXXXXX";
  if (!mkdtemp(name.data())) throw std::runtime_error("cannot make " + name);
  path = name;
}

Rig::Rig(bool encrypted) {
  if (encrypted) crypto::add_key(scratch_.path / "key");
  std::filesystem::create_directory("/dev/shm" / scratch_.path.filename());
  std::ofstream(scratch_.path / "allot.toml")
      << fmt::format(kConfig, crypto::sha256_hex(kToken))
      << (encrypted ? "[encryption]\nkey_file = 'key'\n" : "") << "[segment]\ndirectory = "
      << "/dev/shm" / scratch_.path.filename() << '\n';
  start();
}

Rig::~Rig() {
  stop();
  std::filesystem::remove_all("/dev/shm" / scratch_.path.filename());
}

void Rig::start() {
  const std::string program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("allotd");
  const std::string config = scratch_.path / "allot.toml", data = scratch_.path / "data",
                    log = scratch_.path / "log", path = socket();
  const int output = open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  pid_ = fork();
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    execl(program.c_str(), "allotd", "--config", config.c_str(), "--data-dir", data.c_str(), "--socket",
          path.c_str(), nullptr);
    _exit(127);
  }
  close(output);
  while ((port_ = static_cast<int>(number_after(log, "http://127.0.0.1:"))) == 0) {
    if (waitpid(pid_, nullptr, WNOHANG) != 0) throw std::runtime_error("allotd did not start; see " + log);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

void Rig::stop() {
  kill(pid_, SIGTERM);
  waitpid(pid_, nullptr, 0);
}

void Rig::restart() {
  stop();
  start();
}

httplib::Client Rig::connect() const {
  httplib::Client client("127.0.0.1", port_);
  client.set_bearer_token_auth(kToken);
  client.set_keep_alive(true);
  client.set_tcp_nodelay(true);
  client.set_read_timeout(120);
  return client;
}

double Rig::peak_megabytes() const {
  return number_after(fmt::format("/proc/{}/status", pid_), "VmHWM:") * 1024 / 1e6;
}

double Rig::cpu_seconds() const {
  clockid_t clock = 0;
  timespec used{};
  if (clock_getcpuclockid(pid_, &clock) != 0 || clock_gettime(clock, &used) != 0)
    throw std::runtime_error("cannot read allotd's CPU time");
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

double Rig::data_megabytes() const {
  std::uintmax_t bytes = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(scratch_.path / "data"))
    bytes += file.is_regular_file() ? file.file_size() : 0;
  return static_cast<double>(bytes) / 1e6;
}

std::string make_batch(std::uint64_t seed, std::size_t events, const char* tenant_prefix, unsigned tenants) {
  std::mt19937_64 random(seed);
  std::string batch = "[";
  for (std::size_t i = 0; i < events; ++i) {
    std::array<char, 320> event;
    const std::uint64_t high = random(), low = random(), draw = random();
    batch.append(
        event.data(),
        fmt::format_to(
            event.data(),
            FMT_COMPILE(
                R"({{"specversion":"1.0","id":"{:016x}{:016x}","source":"gateway","type":"tokens","subject":"{}{}",)"
                R"("time":"2024-09-{:02}T{:02}:{:02}:00Z","data":{{"quantity":"{}","dimensions":{{"model":"m{}"}}}}}},)"),
            high, low, tenant_prefix, (seed * events + i) % tenants, 1 + draw % 30, (draw >> 8) % 24,
            (draw >> 16) % 60, 1 + (draw >> 24) % 4000, draw >> 63));
  }
  batch.back() = ']';
  return batch;
}

int post_batch(httplib::Client& client, const std::string& batch, std::size_t events, const char* expected) {
  const httplib::Result result = client.Post("/v1/events", batch, "application/cloudevents-batch+json");
  if (!result) throw std::runtime_error("no answer: " + httplib::to_string(result.error()));
  if (result->status == 429 && result->has_header("Retry-After")) return 429;
  if (result->status != 200 ||
      result->body.find(fmt::format("\"{}\":{},", expected, events)) == std::string::npos) {
    throw std::runtime_error("an unexpected answer: " + result->body.substr(0, 400));
  }
  return 200;
}

}  // namespace allot::bench
