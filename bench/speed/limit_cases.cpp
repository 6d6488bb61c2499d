// What bounds the gateway workload: the tail of a reserve's latency, and the daemon's ceiling.
#include "bench/speed/calls.hpp"

namespace allot::bench {
namespace {

// Once it has a gap, it starts each reserve on a schedule and times it, one reading of the clock included.
struct PacedCall : GatewayCall {
  using GatewayCall::GatewayCall;

  Result<Hold> reserve(const Client& client, const Draw& draw) {
    if (gap == Clock::duration::zero()) return GatewayCall::reserve(client, draw);
    Clock::time_point before = Clock::now();
    while (before < due) before = Clock::now();
    Result<Hold> hold = GatewayCall::reserve(client, draw);
    nanoseconds[count++] = std::chrono::duration<float, std::nano>(Clock::now() - before).count();
    due += gap;
    return hold;
  }

  Clock::duration gap{};
  Clock::time_point due;
  std::vector<float> nanoseconds;
  std::size_t count = 0;
};

Figures latency() {
  const Allotd daemon(gateway_deployment());
  const std::vector<Draw> draws = draw_calls(scaled(kCalls / 2), 1);
  Overlapping<PacedCall> caller(daemon.address());
  const auto run = [&] {
    caller.run(draws);
    caller.sync();
  };
  run();
  const Clock::duration at_peak = timed(run);
  PacedCall& call = caller.call();
  call.nanoseconds.resize(draws.size());
  call.gap = 2 * at_peak / std::ssize(draws);
  call.due = Clock::now();
  Figures figures = rate_of(draws.size(), timed(run));
  std::sort(call.nanoseconds.begin(), call.nanoseconds.end());
  for (const auto& [name, thousandths] :
       {std::pair{"p50_ns", 500}, {"p99_ns", 990}, {"p999_ns", 999}, {"max_ns", 1000}}) {
    figures[name] = call.nanoseconds[(draws.size() - 1) * thousandths / 1000];
  }
  figures["p999_over_p50"] = figures["p999_ns"] / figures["p50_ns"];
  return figures;
}

// A gateway that never sleeps, and so stops where its journal or its supply of holds ends.
class ImpatientGateway {
 public:
  explicit ImpatientGateway(const Address& address)
      : client_(connect(address, std::chrono::milliseconds(0))), call_(connect(address)), holds_(kInFlight) {}

  // Returns how many calls it made before `busy` or `deadline`.
  std::uint64_t run_until(Clock::time_point deadline) {
    const std::uint64_t first = calls_;
    while (call_once() && (calls_ % 1024 != 0 || Clock::now() < deadline)) {
    }
    return calls_ - first;
  }
  void sync() const { expect(client_.sync().status()); }

 private:
  static bool went_through(Status status) {
    if (status == Status::busy) return false;
    expect(status);
    return true;
  }
  bool call_once() {
    const Draw& draw = draws_[calls_ % draws_.size()];
    std::optional<Hold>& hold = holds_[calls_ % kInFlight];
    if (hold && !went_through(call_.commit(*hold, draw.used).status())) return false;
    hold.reset();
    Result<Hold> next = call_.reserve(client_, draw);
    if (!went_through(next.status())) return false;
    hold = *std::move(next);
    ++calls_;
    return true;
  }

  Client client_;
  GatewayCall call_;
  std::vector<Draw> draws_ = draw_calls(scaled(kCalls), 1);
  std::vector<std::optional<Hold>> holds_;
  std::uint64_t calls_ = 0;
};

// The daemon is stopped while a client fills its journal, and then books it all with the cores to itself.
Figures ceiling() {
  // Well within the daemon's lease of a second, after which clients take it for dead.
  constexpr std::chrono::milliseconds kLongestStop(300);
  const Allotd daemon(gateway_deployment());
  const Overlapping<GatewayCall> opener(daemon.address());
  ImpatientGateway gateway(daemon.address());
  for (std::uint64_t calls = 0; calls < scaled(kCalls / 2); gateway.sync())
    calls += gateway.run_until(Clock::now() + kLongestStop);

  std::uint64_t calls = 0;
  double rounds = 0;
  Clock::duration booking{};
  const double cpu_before = cpu_seconds(daemon.pid());
  for (; calls < scaled(kCalls) && rounds < 200; ++rounds) {
    Clock::time_point resumed;
    daemon.while_stopped([&] {
      calls += gateway.run_until(Clock::now() + kLongestStop);
      resumed = Clock::now();
    });
    gateway.sync();
    booking += Clock::now() - resumed;
  }
  require(calls > 0, "no call went through while the daemon was stopped");
  Figures figures = rate_of(calls, booking);
  figures["daemon_ns"] = 1e9 * (cpu_seconds(daemon.pid()) - cpu_before) / static_cast<double>(calls);
  figures["calls_per_round"] = static_cast<double>(calls) / rounds;
  return figures;
}

}  // namespace

void add_limit_cases() {
  add_case("latency", latency);
  add_case("ceiling", ceiling);
}

}  // namespace allot::bench
