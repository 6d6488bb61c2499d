// `allot relay`, which allotd runs to carry out one site's HTTP requests; see daemon/gateway/relay.hpp.
//
// Standard input is a socket of packets. Each is an order that the daemon has checked, and its answer goes
// back the same way, with the order's ticket.
#include "client/cli/commands.hpp"
#include "client/cli/replies.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <semaphore>
#include <thread>

namespace allot::cli {
namespace {

// Each thread takes a lane. Those that queue for room must leave some threads for the orders that make it.
constexpr unsigned kRelayThreads = 32;
constexpr unsigned kRelayWaiters = 24;

Outcome change_as_ordered(Hold& hold, const Json& order) {
  if (order["op"] == "commit") return hold.commit(order.value("amounts", std::vector<std::uint64_t>()));
  if (order["op"] == "release") return hold.release();
  return hold.extend(std::chrono::milliseconds(order.at("ttl_ms")));
}

Json relay_on_hold(const Client& client, const Json& order) {
  Result<Hold> hold = client.find(order.at("id").get<std::string>());
  if (hold.status() == Status::unknown_reservation)
    throw Error(hold.status(), "this token has no such reservation");
  if (!hold) throw_refusal(hold.error(), "");
  if (order["op"] == "show") return hold_fields(*hold);
  const Outcome outcome = change_as_ordered(*hold, order);
  Json fields = change_fields(*hold, outcome);
  check_change(fields, outcome);
  return fields;
}

Json relay_on_quotas(const Client& client, const Json& order) {
  const std::string name = order.at("quotas").at(0);
  const Json& op = order["op"];
  if (op == "query") {
    const Result<Usage> usage = client.query(client.quota(name));
    if (!usage) throw_refusal(usage.error(), name);
    return usage_fields(name, *usage);
  }
  const std::string key = order.value("key", "");
  const ReserveOptions options{.ttl = std::chrono::milliseconds(order.value("ttl_ms", kDefaultTtl.count())),
                               .key = key,
                               .wait = std::chrono::milliseconds(order.value("wait_ms", 0)),
                               .reserve_again = order.value("reserve_again", false)};
  const auto amounts = order.at("amounts").get<std::vector<std::uint64_t>>();
  if (op == "reserve") {
    Result<Hold> hold =
        Request(order["quotas"].get<std::vector<std::string>>(), amounts).reserve(client, options);
    if (!hold) throw_refusal(hold.error(), name);
    hold->detach();
    return grant_fields(*hold);
  }
  return balance_fields((op == "free" ? free_units : consume_units)(client, name, amounts.at(0), options));
}

// Threads come with the load and go after it, which gives their lanes back.
class RelayCrew {
 public:
  explicit RelayCrew(const Context& context) : context_(context) {}

  void take(Json order) {
    const std::scoped_lock lock(mutex_);
    orders_.push_back(std::move(order));
    if (orders_.size() > idle_ && threads_ < kRelayThreads) {
      std::thread([this] { work(); }).detach();
      ++threads_;
    }
    ordered_.notify_one();
  }

 private:
  // Nothing once this thread has been idle long enough to end.
  std::optional<Json> next_order() {
    std::unique_lock lock(mutex_);
    ++idle_;
    const bool has_order =
        ordered_.wait_for(lock, std::chrono::seconds(5), [this] { return !orders_.empty(); });
    --idle_;
    if (!has_order) {
      --threads_;
      return std::nullopt;
    }
    Json order = std::move(orders_.front());
    orders_.pop_front();
    return order;
  }

  void work() {
    while (std::optional<Json> order = next_order()) {
      const bool waits = order->value("wait_ms", 0) != 0 && waiters_.try_acquire();
      if (!waits) order->erase("wait_ms");
      Json answer = carry_out(*order);
      if (waits) waiters_.release();
      answer.emplace("status", "ok");
      answer["ticket"] = (*order)["ticket"];
      const std::string packet = to_json_text(answer);
      send(STDIN_FILENO, packet.data(), packet.size(), MSG_NOSIGNAL);
    }
  }

  Json carry_out(const Json& order) try {
    const Client client = attached();
    Json answer = order.contains("id") ? relay_on_hold(client, order) : relay_on_quotas(client, order);
    // The gate is in the way of every request to somebody's service, and is as durable as a library's call.
    if (order["op"] != "query" && order["op"] != "show" && order["op"] != "gate") make_durable(client);
    return answer;
  } catch (const std::exception&) {
    return reply_for_current_exception();
  }

  Client attached() {
    const std::scoped_lock lock(attaching_);
    if (!client_) client_ = context_.connect();
    return *client_;
  }

  const Context& context_;
  std::mutex attaching_;
  std::optional<Client> client_;
  std::counting_semaphore<> waiters_{kRelayWaiters};
  std::mutex mutex_;  // for all below
  std::condition_variable ordered_;
  std::deque<Json> orders_;
  std::size_t idle_ = 0;
  unsigned threads_ = 0;
};

int relay_orders(Context& context) {
  RelayCrew crew(context);
  for (std::vector<char> packet(64 << 10);;) {
    const ssize_t size = TEMP_FAILURE_RETRY(recv(STDIN_FILENO, packet.data(), packet.size(), 0));
    if (size < 0 && errno == ENOTSOCK) throw Error(Status::invalid, "only allotd runs this command");
    // The daemon has gone, and nobody is left to hear of the orders under way.
    if (size <= 0) _exit(kExitDone);
    crew.take(Json::parse(packet.data(), packet.data() + size));
  }
}

}  // namespace

void add_relay_command(Commands& commands) {
  commands.add("relay", "Carry out allotd's HTTP requests", Commands::Action(relay_orders)).group("");
}

}  // namespace allot::cli
