// `allot relay`, which allotd runs to carry out one domain's HTTP requests; see daemon/gateway/relay.hpp.
//
// Standard input is a socket of packets. Each is an order that the daemon has checked, and its answer goes
// back the same way, with the order's ticket.
#include "cli/common/commands.hpp"
#include "cli/quotas/replies.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <semaphore>
#include <thread>

namespace allot::cli {
namespace {

// Each thread that spends takes a journal. Those that queue for room must leave some threads for other
// quotas.
constexpr unsigned kRelayThreads = 32;
constexpr unsigned kRelayWaiters = 24;
// Lookups wait for the daemon's two workers, and may fill only half of what it lets be under way.
constexpr unsigned kRelayLookupThreads = 4;
constexpr std::size_t kRelayQueuedLookups = 128;

Outcome change_as_ordered(Hold& hold, const Json& order) {
  const UsedArguments used{order.value("amounts", std::vector<std::uint64_t>()),
                           order.value("usage", MeterAmounts())};
  if (order["op"] == "commit") return used.commit(hold);
  if (order["op"] == "progress") return used.progress(hold);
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
  const CallArguments call{order["quotas"], order.at("amounts"), order.value("usage", MeterAmounts()),
                           order.value("dimensions", decltype(call.dimensions)())};
  if (op == "reserve") {
    Result<Hold> hold = call.reserve(client, options);
    if (!hold) throw_refusal(hold.error(), name);
    hold->detach();
    return grant_fields(*hold);
  }
  return balance_fields((op == "free" ? free_units : consume_units)(client, call, options, 0));
}

void answer_order(const Json& order, Json answer) {
  answer.emplace("status", "ok");
  answer["ticket"] = order.at("ticket");
  const std::string packet = to_json_text(answer);
  send(STDIN_FILENO, packet.data(), packet.size(), MSG_NOSIGNAL);
}

// Threads come with the load and go after it, which gives their journals back.
class RelayCrew {
 public:
  RelayCrew(std::function<Client()> attached, unsigned most_threads, std::size_t most_queued = SIZE_MAX)
      : attached_(std::move(attached)), most_threads_(most_threads), most_queued_(most_queued) {}

  void take(Json order) {
    const std::scoped_lock lock(mutex_);
    if (orders_.size() >= most_queued_)
      return answer_order(order,
                          {{"status", "busy"}, {"message", "too many requests of this kind are waiting"}});
    orders_.push_back(std::move(order));
    if (orders_.size() > idle_ && threads_ < most_threads_) {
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
      answer_order(*order, std::move(answer));
    }
  }

  Json carry_out(const Json& order) try {
    const Client client = attached_();
    Json answer = order.contains("id") ? relay_on_hold(client, order) : relay_on_quotas(client, order);
    // The gate is in the way of every request to somebody's service, and is as durable as a library's call.
    if (order["op"] != "query" && order["op"] != "show" && order["op"] != "gate") make_durable(client);
    return answer;
  } catch (const std::exception&) {
    return reply_for_current_exception();
  }

  const std::function<Client()> attached_;
  const unsigned most_threads_;
  const std::size_t most_queued_;
  std::counting_semaphore<> waiters_{kRelayWaiters};
  std::mutex mutex_;  // for all below
  std::condition_variable ordered_;
  std::deque<Json> orders_;
  std::size_t idle_ = 0;
  unsigned threads_ = 0;
};

int relay_orders(CommandContext& context) {
  std::mutex attaching;
  std::optional<Client> client;
  const auto attached = [&] {
    const std::scoped_lock lock(attaching);
    if (!client) client = context.connect();
    return *client;
  };
  // An order with an id may have to wait for a search of the ledger, so no reserve or gate waits behind one.
  RelayCrew on_quotas(attached, kRelayThreads);
  RelayCrew on_holds(attached, kRelayThreads);
  RelayCrew lookups(attached, kRelayLookupThreads, kRelayQueuedLookups);
  for (std::vector<char> packet(64 << 10);;) {
    const ssize_t size = TEMP_FAILURE_RETRY(recv(STDIN_FILENO, packet.data(), packet.size(), 0));
    if (size < 0 && errno == ENOTSOCK) throw Error(Status::invalid, "only allotd runs this command");
    // The daemon has gone, and nobody is left to hear of the orders under way.
    if (size <= 0) _exit(kExitDone);
    Json order = Json::parse(packet.data(), packet.data() + size);
    RelayCrew& crew = order["op"] == "show" ? lookups : order.contains("id") ? on_holds : on_quotas;
    crew.take(std::move(order));
  }
}

}  // namespace

void add_relay_command(Commands& commands) {
  commands.add("relay", "Carry out allotd's HTTP requests", Commands::Action(relay_orders)).group("");
}

}  // namespace allot::cli
