#include "daemon/orders/runner.hpp"

#include "daemon/config/rules/name.hpp"
#include "daemon/orders/replies.hpp"

namespace allot::orders {
namespace {

Tightest figures_of(const Limit& level) {
  return {true, level.limit, level.remaining, level.resets_at.value_or(Time()).time_since_epoch().count()};
}

Tightest tightest_of(const Limits& limits) {
  if (limits.empty()) return {};
  return figures_of(*std::ranges::min_element(limits, {}, &Limit::remaining));
}

// Another name may have fewer units left, and yet have had room.
Tightest refusing_limit(const Refusal& refusal, const Call& call) {
  for (std::size_t index = 0; index < std::min(call.names.size(), refusal.limits.size()); ++index) {
    if (config::is_at_or_under(call.names[index], refusal.quota)) return figures_of(refusal.limits[index]);
  }
  return tightest_of(refusal.limits);
}

Answer granted(Json fields, const Limits& limits = {}) {
  fields.emplace("status", "ok");
  return {std::move(fields), tightest_of(limits)};
}

Answer refused(const Refusal& refusal, const Call& call) {
  return {refusal_fields(refusal, call), refusing_limit(refusal, call)};
}

Outcome change_as_ordered(Hold& hold, const Order& order) {
  if (order.op == Op::commit) return order.call.commit(hold);
  if (order.op == Op::progress) return order.call.progress(hold);
  if (order.op == Op::release) return hold.release();
  return hold.extend(std::chrono::milliseconds(order.ttl_ms));
}

Answer on_hold(const Client& client, const Order& order) {
  Result<Hold> hold = client.find(order.id);
  if (hold.status() == Status::unknown_reservation)
    throw Error(hold.status(), "this token has no such reservation");
  if (!hold) return refused(hold.error(), {});
  if (order.op == Op::show) return granted(hold_fields(*hold));
  const Outcome outcome = change_as_ordered(*hold, order);
  return granted(change_fields(*hold, outcome));
}

// Without `stop` it does not wait for room.
Answer on_quotas(const Client& client, const Order& order, const std::stop_token* stop) {
  const std::string& name = order.call.names.at(0);
  if (order.op == Op::query) {
    const Result<Usage> usage = client.query(client.quota(name));
    return usage ? granted(usage_fields(name, *usage)) : refused(usage.error(), order.call);
  }
  const ReserveOptions options{.ttl = std::chrono::milliseconds(order.ttl_ms),
                               .key = order.key,
                               .wait = std::chrono::milliseconds(stop != nullptr ? order.wait_ms : 0),
                               .stop = stop,
                               .reserve_again = order.reserve_again};
  if (order.op == Op::reserve) {
    Result<Hold> hold = order.call.reserve(client, options);
    if (!hold) return refused(hold.error(), order.call);
    hold->detach();
    return granted(grant_fields(*hold), hold->limits());
  }
  const Result<Balance> balance =
      order.op == Op::free ? order.call.free(client, options) : order.call.consume(client, options);
  if (!balance) return refused(balance.error(), order.call);
  return {Json(), tightest_of(balance->limits), order.wants_fields ? balance_line(*balance) : ""};
}

// The gate is in the way of every request to somebody's service, and is as durable as a library's call.
bool awaits_disk(const Order& order, const Answer& answer) {
  return order.op != Op::query && order.op != Op::show && order.op != Op::gate && answer.status() == "ok";
}

}  // namespace

Crew::~Crew() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  queued_.notify_all();
  ended_.wait(lock, [this] { return threads_ == 0; });
}

bool Crew::take(std::function<void()> task) {
  const std::scoped_lock lock(mutex_);
  if (tasks_.size() >= most_queued_) return false;
  if (tasks_.size() >= idle_ && threads_ < most_threads_) {
    std::thread([this] { work(); }).detach();
    ++threads_;
  }
  tasks_.push_back(std::move(task));
  queued_.notify_one();
  return true;
}

void Crew::work() {
  pthread_setname_np(pthread_self(), "allot-orders");
  for (std::unique_lock lock(mutex_);; lock.lock()) {
    ++idle_;
    queued_.wait_for(lock, std::chrono::seconds(5), [this] { return stopping_ || !tasks_.empty(); });
    --idle_;
    if (stopping_ || tasks_.empty()) {
      --threads_;
      // Only once the library has let go of this thread.
      return std::notify_all_at_thread_exit(ended_, std::move(lock));
    }
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

void Runner::submit(Order order, Done done) {
  if (std::optional<Answer> answer = try_at_once(order))
    return awaits_disk(order, *answer) ? answer_when_durable(std::move(*answer), std::move(done))
                                       : done(std::move(*answer));
  Crew& crew = order.op == Op::show ? lookups_ : order.id.empty() ? on_quotas_ : on_holds_;
  if (!crew.take([this, order = std::move(order), done] { done(carry_out(order)); }))
    done({{{"status", "busy"}, {"message", "too many requests of this kind are waiting"}}});
}

const Runner::Clients& Runner::attach() {
  const std::scoped_lock lock(attaching_);
  if (!clients_) {
    ConnectOptions impatient = options_;
    impatient.patience = {};
    clients_ = {Client::connect(options_), Client::connect(impatient)};
    is_attached_.store(true, std::memory_order_release);
  }
  return *clients_;
}

std::optional<Answer> Runner::try_at_once(const Order& order) const {
  // A keyed consume may have to ask the ledger what became of its first attempt.
  const bool may_sleep = !order.id.empty() || order.op == Op::free || order.wait_ms != 0 ||
                         (order.op == Op::consume && !order.key.empty());
  if (may_sleep || !is_attached_.load(std::memory_order_acquire)) return std::nullopt;
  Answer answer = on_quotas(clients_->impatient, order, nullptr);
  if (answer.status() == "busy" || answer.status() == "unavailable") return std::nullopt;
  return answer;
}

Answer Runner::carry_out(const Order& order) try {
  const Client& client = attach().patient;
  const std::stop_token stop = stop_.get_token();
  const bool waits = order.wait_ms != 0 && waiters_.try_acquire();
  const std::unique_ptr<Runner, void (*)(Runner*)> place(waits ? this : nullptr,
                                                         [](Runner* self) { self->waiters_.release(); });
  Answer answer =
      order.id.empty() ? on_quotas(client, order, waits ? &stop : nullptr) : on_hold(client, order);
  if (awaits_disk(order, answer)) make_durable(client);
  return answer;
} catch (const std::exception&) {
  return {reply_for_current_exception()};
}

void Runner::answer_when_durable(Answer answer, Done done) {
  const std::scoped_lock lock(syncing_);
  unsynced_.push_back({clients_->impatient.begin_sync(), std::move(answer), std::move(done)});
  if (!has_syncer_) has_syncer_ = syncer_.take([this] { sync_all(); });
}

// Answers each order as soon as its own point is on disk. A failure is told once, so it fails all that wait.
void Runner::sync_all() {
  for (std::unique_lock lock(syncing_); (has_syncer_ = !unsynced_.empty()); lock.lock()) {
    std::vector<Unsynced> batch = std::exchange(unsynced_, {});
    lock.unlock();
    std::size_t next = 0;
    try {
      for (; next < batch.size(); ++next) {
        make_durable(clients_->impatient, batch[next].point);
        batch[next].done(std::move(batch[next].answer));
      }
    } catch (const Error&) {
      lock.lock();
      std::ranges::move(unsynced_, std::back_inserter(batch));
      unsynced_.clear();
      lock.unlock();
      for (; next < batch.size(); ++next) batch[next].done({reply_for_current_exception()});
    }
  }
}

}  // namespace allot::orders
