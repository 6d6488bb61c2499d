#include "tests/system/soak/traffic.hpp"

namespace allot::soak {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::uint64_t kEstimate = 4096;

// Spreads consecutive numbers over tenants and amounts.
std::uint64_t scramble(std::uint64_t number) { return (number * 0x9e37'79b9'7f4a'7c15) >> 24; }

}  // namespace

Traffic::Traffic(Domain& hosted, std::size_t tenants, unsigned calls_a_second)
    : hosted_(hosted), used_(tenants) {
  for (std::size_t tenant = 0; tenant < tenants; ++tenant)
    quotas_.push_back(hosted.client().quota("tokens/" + tenant_name(tenant)));
  Hold first = hosted.client().reserve(quotas_[0], 1).value();
  old_id_ = first.id();
  if (!first.release()) throw std::runtime_error("the first hold cannot be released");
  repeat(std::chrono::microseconds(1s) / calls_a_second,
         [this](auto number) { call_through_the_library(number); });
  repeat(50ms, [this](auto number) { call_over_http(number); });
  repeat(1s, [this](auto number) { poll(number); });
}

void Traffic::repeat(std::chrono::microseconds period, std::function<void(std::uint64_t)> work) {
  threads_.emplace_back([this, period, work = std::move(work)](const std::stop_token& stop) {
    Clock::time_point due = Clock::now();
    for (std::uint64_t number = 1; !stop.stop_requested(); ++number) {
      try {
        work(number);
      } catch (const std::exception& error) {
        const std::scoped_lock lock(mutex_);
        faults_.emplace_back(error.what());
        return;
      }
      // It makes up for a short delay, and not for an outage.
      due = std::max(due + period, Clock::now() - 1s);
      if (due > Clock::now() + 1ms) std::this_thread::sleep_until(due);
    }
  });
}

void Traffic::call_through_the_library(std::uint64_t number) {
  const std::size_t tenant = scramble(number) % used_.size();
  const std::uint64_t tokens = 1 + scramble(scramble(number)) % kEstimate;
  const Clock::time_point began = Clock::now();
  Result<Hold> hold = hosted_.client().reserve(quotas_[tenant], kEstimate, {.ttl = 10min});
  if (hold.status() == Status::unavailable || hold.status() == Status::busy) return;
  if (!hold) throw std::runtime_error(fmt::format("a reserve got {}", to_string(hold.status())));
  const bool abandoned = number % 20 == 0;
  Status status = Status::busy;
  while (status == Status::busy || status == Status::unavailable)
    status = (abandoned ? hold->release() : hold->commit(tokens)).status();
  if (status != Status::ok) throw std::runtime_error(fmt::format("a settlement got {}", to_string(status)));
  if (!abandoned) used_[tenant].tokens += tokens;
  ++calls_;
  if (number % 16 == 1) note_latency(kPairName, began);
}

void Traffic::call_over_http(std::uint64_t number) {
  const std::size_t tenant = scramble(number) % used_.size();
  const std::string id = std::to_string(number);
  const Json order{{"quota", "tokens/" + tenant_name(tenant)}, {"amount", 7}};
  insist("POST /v1/consume", [&] { return hosted_.post("/v1/consume", order.dump(), id); });
  used_[tenant].tokens += 7;
  const Json event{{"specversion", "1.0"},
                   {"id", id},
                   {"source", "gateway"},
                   {"type", "images"},
                   {"subject", tenant_name(tenant)},
                   {"time", absl::FormatTime(hosted_.now(), absl::UTCTimeZone())},
                   {"data", {{"quantity", 2}}}};
  insist("POST /v1/events", [&] { return hosted_.post("/v1/events", event.dump()); });
  used_[tenant].images += 2;
}

void Traffic::poll(std::uint64_t number) {
  const std::string month = hosted_.now() < kMonthEnd ? kFirstMonth : kSecondMonth;
  insist("GET usage", [&] { return hosted_.get("/v1/tenants/t0/usage/" + month); });
  insist("GET an old reservation", [&] { return hosted_.get("/v1/reservations/" + old_id_); });
  if (number % 5 == 1) insist("GET /metrics", [&] { return hosted_.get("/metrics"); });
}

void Traffic::insist(const std::string& name, const std::function<Answer()>& request) {
  Answer answer;
  Clock::time_point began;
  const auto is_final = [&] {
    began = Clock::now();
    answer = request();
    return answer.code != 0 && answer.code != 429 && answer.code != 503;
  };
  if (!harness::eventually(is_final, 2 * harness::kPatience) || answer.code != 200)
    throw std::runtime_error(fmt::format("{} got {} {}", name, answer.code, answer.body));
  note_latency(name, began);
}

void Traffic::note_latency(const std::string& name, Clock::time_point began) {
  const std::chrono::duration<double, std::micro> taken = Clock::now() - began;
  const std::scoped_lock lock(mutex_);
  latencies_[name].push_back(taken.count());
}

Latencies Traffic::take_latencies() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(latencies_, {});
}

Faults Traffic::stop() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
  return faults_;
}

}  // namespace allot::soak
