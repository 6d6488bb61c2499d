// A gateway's worker, for demo.sh. It serves its share of a trace of requests, many at a time.
//
//   allot_demo FILE COLUMN[+COLUMN]                 checks the trace, and prints its requests and its tokens
//   allot_demo FILE COLUMN[+COLUMN] WORKER WORKERS  serves every WORKERS-th request, from number WORKER
//
// The last requests stay in flight until standard input ends. Each request has a key, so a worker that takes
// a dead one's place starts from the beginning and still counts nothing twice.
#include <allot/allot.hpp>

#include <deque>
#include <iostream>
#include <limits>
#include <random>
#include <sstream>
#include <thread>
#include <unordered_map>

#include "base/table/table_reader.hpp"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr unsigned kTenants = 10'000;
constexpr std::size_t kInFlight = 250;
constexpr std::uint64_t kEstimateStep = 4096;
// A short trace is spread over this time, so that there is traffic to interrupt.
constexpr Clock::duration kShortestRun = 3s;

struct Request {
  unsigned tenant;
  std::uint64_t tokens;
};

// A trace names no tenants, so they are drawn: the k-th gets 1/k of the first one's requests.
std::vector<Request> read_trace(const std::string& path, const std::string& sum) {
  std::vector<allot::text::Column> columns;
  std::istringstream names(sum);
  for (std::string name; std::getline(names, name, '+');) columns.push_back({name});
  std::mt19937 random(1);
  std::discrete_distribution<unsigned> tenant(kTenants, 0.5, kTenants + 0.5, [](double k) { return 1 / k; });
  std::vector<Request> requests;
  allot::text::TableReader table(path, columns);
  for (std::uint64_t total = 0; table.next();) {
    Request& request = requests.emplace_back(Request{tenant(random) + 1, 0});
    for (std::size_t column = 0; column < columns.size(); ++column) {
      const std::uint64_t tokens = table.amount(column);
      if (tokens > allot::kMaxAmount - total)
        table.fail(column, "the trace has more tokens than a quota can");
      request.tokens += tokens;
      total += tokens;
    }
  }
  if (requests.empty()) throw std::runtime_error(path + " has no requests");
  return requests;
}

// Tries again while the daemon is away or behind.
auto patiently(const auto& attempt) {
  for (const Clock::time_point deadline = Clock::now() + 60s;; std::this_thread::sleep_for(5ms)) {
    auto result = attempt();
    if (result) return result;
    const allot::Status status = result.status();
    if ((status != allot::Status::unavailable && status != allot::Status::busy) || Clock::now() > deadline)
      throw std::runtime_error("refused: " + std::string(to_string(status)));
  }
}

class Gateway {
 public:
  void begin(std::size_t number, const Request& request) {
    const Quotas& quotas = quotas_of(request.tenant);
    const std::uint64_t estimate = (request.tokens / kEstimateStep + 1) * kEstimateStep;
    const std::string key = "request-" + std::to_string(number);
    for (;;) {
      allot::Result<allot::Hold> hold = patiently([&] {
        return client_.reserve(
            {{quotas.tokens, estimate}, {quotas.requests, 1}, {quotas.calls, 1}},
            {.ttl = 10min, .key = key, .wait = 5s, .bind_to_process = true, .reserve_again = true});
      });
      if (!hold->replayed()) {
        in_flight_.emplace_back(*std::move(hold), request.tokens);
        return;
      }
      if (hold->state() == allot::State::committed) return;
      // An earlier attempt was cut short. The release fails if its hold has expired, which is as good.
      static_cast<void>(hold->release());
    }
  }

  // Commits the true counts of the oldest requests.
  void finish_all_but(std::size_t count) {
    for (; in_flight_.size() > count; in_flight_.pop_front()) {
      std::pair<allot::Hold, std::uint64_t>& oldest = in_flight_.front();
      static_cast<void>(patiently([&] { return oldest.first.commit({oldest.second, 1, 1}); }));
    }
  }

  void sync() const {
    static_cast<void>(patiently([&] { return client_.sync(); }));
  }

 private:
  struct Quotas {
    allot::Quota tokens, requests, calls;
  };

  const Quotas& quotas_of(unsigned tenant) {
    if (const auto found = tenants_.find(tenant); found != tenants_.end()) return found->second;
    const auto quota = [&](const char* kind) { return client_.quota(kind + std::to_string(tenant)); };
    const Quotas quotas{quota("tokens/tenant-"), quota("requests/tenant-"), quota("calls/tenant-")};
    return tenants_.emplace(tenant, quotas).first->second;
  }

  allot::Client client_ = allot::Client::connect();
  std::unordered_map<unsigned, Quotas> tenants_;
  std::deque<std::pair<allot::Hold, std::uint64_t>> in_flight_;
};

void serve(const std::vector<Request>& requests, std::size_t worker, std::size_t workers) {
  Gateway gateway;
  const Clock::time_point start = Clock::now();
  const Clock::duration gap = kShortestRun / std::ssize(requests);
  for (std::size_t number = worker; number < requests.size(); number += workers) {
    std::this_thread::sleep_until(start + gap * number);
    gateway.begin(number, requests[number]);
    gateway.finish_all_but(kInFlight);
  }
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  gateway.finish_all_but(0);
  gateway.sync();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3 && (argc != 5 || std::stoul(argv[3]) >= std::stoul(argv[4]))) {
    std::cerr << "Usage: allot_demo FILE COLUMN[+COLUMN] [WORKER WORKERS]\n";
    return 2;
  }
  const std::vector<Request> requests = read_trace(argv[1], argv[2]);
  if (argc == 5) {
    serve(requests, std::stoul(argv[3]), std::stoul(argv[4]));
  } else {
    std::uint64_t tokens = 0;
    for (const Request& request : requests) tokens += request.tokens;
    std::cout << requests.size() << " " << tokens << "\n";
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "allot_demo: " << error.what() << "\n";
  return 1;
}
