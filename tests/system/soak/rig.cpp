#include "tests/system/soak/rig.hpp"

#include <absl/time/clock.h>
#include <fcntl.h>
#include <httplib.h>
#include <sys/mman.h>

#include <sstream>

#include "ledger/crypto/digest.hpp"

namespace allot::soak {
namespace {

constexpr absl::Duration kFollowedStep = absl::Seconds(8);

std::string config(unsigned reloads) {
  return fmt::format(R"(
quota = [{{name = "tokens", limit = "200T"}}, {{name = "tokens/*", limit = {}, window = "day"}}]
meter = [{{name = "tokens", unit = "token", quota = "tokens/{{tenant}}"}}, {{name = "images", unit = "image"}}]
price = [{{meter = "tokens", version = "1", unit_price = "0.01"}},
         {{meter = "images", version = "1", unit_price = "1"}}]
http = {{port = 0}}

[[principal]]
name = "gateway"
token_sha256 = "{}"
scopes = ["reserve", "ingest", "read", "monitor", "operate"]
quotas = ["*"]
tenants = ["*"]
)",
                     1'000'000'000 + reloads, crypto::sha256_hex("soak"));
}

std::atomic<std::int64_t>* map_for_writing(const std::string& path) {
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  void* const memory = mmap(nullptr, sizeof(std::int64_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (memory == MAP_FAILED) throw std::runtime_error("cannot map " + path);
  return static_cast<std::atomic<std::int64_t>*>(memory);
}

}  // namespace

Domain::Domain(absl::Time start) {
  const std::string offset_file = programs_.write("offset", std::string(sizeof(std::int64_t), '\0'));
  shown_offset_s_ = map_for_writing(offset_file);
  advance(start - now());
  std::filesystem::create_symlink(harness::built_programs() / "allot", programs_.path() / "allot");
  std::filesystem::permissions(
      programs_.write(
          "allotd", fmt::format("#!/bin/sh\nLD_PRELOAD='{}' ALLOT_SOAK_OFFSET='{}' exec '{}/allotd' \"$@\"\n",
                                ALLOT_SOAK_CLOCK, offset_file, harness::built_programs().native())),
      std::filesystem::perms::owner_all);
  client_ = Client::connect(daemon_.emplace(config(reloads_), programs_.path()).socket());
  find_address();
}

absl::Time Domain::now() const { return absl::Now() + absl::Seconds(true_offset_s_.load()); }

void Domain::advance(absl::Duration by) { *shown_offset_s_ = true_offset_s_ += absl::ToInt64Seconds(by); }

void Domain::find_address() {
  const std::string address = daemon_->ask({"status"}).at("http");
  const std::scoped_lock lock(mutex_);
  address_ = address;
}

absl::Duration Domain::daemons_error() const {
  const Result<Usage> usage = client_->query(client_->quota("tokens"));
  return usage ? absl::AbsDuration(absl::FromChrono(usage->as_of) - now()) : absl::InfiniteDuration();
}

void Domain::hurry_towards(absl::Time time) {
  if (time - now() < kFollowedStep) return;
  advance(kFollowedStep);
  if (!harness::eventually([&] { return daemons_error() < absl::Seconds(2); }))
    throw std::runtime_error("the daemon did not follow a small step of the clock:\n" + daemon_->log());
}

bool Domain::jump(absl::Duration by, absl::Duration lasting) {
  *shown_offset_s_ = true_offset_s_ + absl::ToInt64Seconds(by);
  absl::SleepFor(lasting);
  const absl::Duration error = daemons_error();
  advance(absl::ZeroDuration());
  return error == absl::InfiniteDuration() || error < absl::Minutes(1);
}

void Domain::kill_until(absl::Time time) {
  daemon_->kill();
  earlier_logs_ += daemon_->log();
  advance(std::max(time - now(), absl::ZeroDuration()));
  daemon_->start();
  find_address();
}

void Domain::reload() {
  daemon_->write_config(config(++reloads_));
  if (const Json reply = daemon_->ask({"reload"}); reply.at("status") != "ok")
    throw std::runtime_error("a reload failed: " + reply.dump());
}

Faults Domain::errors() const {
  Faults lines;
  std::istringstream log(earlier_logs_ + daemon_->log());
  for (std::string line; std::getline(log, line);) {
    if (line.find(" error: ") != std::string::npos) lines.push_back("the daemon logged " + line);
  }
  return lines;
}

Answer Domain::send(const char* method, const std::string& path, const std::string& body,
                    const std::string& key) {
  std::unique_lock lock(mutex_);
  httplib::Client web(address_);
  lock.unlock();
  web.set_bearer_token_auth("soak");
  web.set_read_timeout(harness::kPatience);
  httplib::Request request;
  request.method = method;
  request.path = path;
  request.body = body;
  request.set_header("Content-Type",
                     path == "/v1/events" ? "application/cloudevents+json" : "application/json");
  if (!key.empty()) request.set_header("Idempotency-Key", key);
  const httplib::Result result = web.send(request);
  return result ? Answer{result->status, result->body} : Answer();
}

}  // namespace allot::soak
