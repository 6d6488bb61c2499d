#include "bench/metering/rig.hpp"

#include "ledger/crypto/digest.hpp"
#include "ledger/crypto/keyring.hpp"

#include <fmt/compile.h>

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

std::string config_with(const std::string& key_file) {
  std::string config = fmt::format(kConfig, crypto::sha256_hex(kToken));
  if (key_file.empty()) return config;
  crypto::add_key(key_file);
  return config + fmt::format("[encryption]\nkey_file = '{}'\n", key_file);
}

}  // namespace

Rig::Rig(bool encrypted) : daemon_(config_with(encrypted ? keys_.path() / "key" : "")) { find_daemon(); }

void Rig::find_daemon() {
  url_ = daemon_.ask({"status"}).at("http");
  pid_ = daemon_.process().pid();
}

void Rig::restart() {
  daemon_.restart();
  find_daemon();
}

httplib::Client Rig::connect() const {
  httplib::Client client(url_);
  client.set_bearer_token_auth(kToken);
  client.set_keep_alive(true);
  client.set_tcp_nodelay(true);
  client.set_read_timeout(120);
  return client;
}

double Rig::peak_megabytes() const {
  const std::string status = harness::read_file(fmt::format("/proc/{}/status", pid_));
  return std::stod(status.substr(status.find("VmHWM:") + 6)) * 1024 / 1e6;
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
  for (const auto& file : std::filesystem::recursive_directory_iterator(daemon_.data_dir()))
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
