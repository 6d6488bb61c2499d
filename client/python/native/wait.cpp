// Client::reserve cannot be told to stop, but it looks at its handles again each time that it wakes. So the
// thread queues with stand-ins: handles that are bound to the real records, under names too long to resolve.
// To cancel is to unbind them and wake the thread, whose reserve then answers `invalid`.
#include "client/python/native/wait.hpp"

#include <sys/eventfd.h>

#include <csignal>

#include "client/handle.hpp"
#include "shm/signals.hpp"

namespace allot::python {

using detail::Access;

Wait::Wait(Client client, std::vector<Item> items, const ReserveOptions& options, Intent intent)
    : client_(std::move(client)),
      items_(std::move(items)),
      key_(options.key),
      options_(options),
      intent_(intent),
      ready_(eventfd(0, EFD_CLOEXEC)) {
  if (!ready_) throw std::system_error(errno, std::generic_category(), "cannot make a descriptor to wait on");
  options_.key = key_;
  thread_ = std::thread([this] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    Answer answer = queue();
    const std::scoped_lock lock(mutex_);
    answer_ = std::move(answer);
    answered_.notify_all();
    eventfd_write(ready_.get(), 1);
  });
}

Answer Wait::queue() try {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + options_.wait;
  const std::vector<Demand> demands = demands_of(client_, items_);
  // With no key to make a repeat safe, nothing is spent until the caller takes the answer.
  const Intent intent = key_.empty() ? Intent::reserve : intent_;
  const auto ask_for = [&](std::span<const Demand> these, std::chrono::milliseconds wait) {
    ReserveOptions options = options_;
    options.wait = wait;
    return ask(client_, these, options, intent);
  };
  while (!cancelled_) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(end - Clock::now());
    if (left.count() > 0 && make_stand_ins(demands)) {
      // `invalid` without a cancellation means that the records have moved.
      Answer answer = ask_for(demands_of(client_, stand_ins_), left);
      if (status_of(answer) != Status::invalid && status_of(answer) != Status::unavailable) return answer;
    } else if (!cancelled_) {
      Answer answer = ask_for(demands, {});
      const bool may_pass =
          status_of(answer) == Status::exhausted || status_of(answer) == Status::unavailable;
      if (!may_pass || left.count() <= 0) return answer;
    }
    if (!cancelled_)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));  // a waiter sits out a restart
  }
  return Refusal(Status::busy);
} catch (const std::exception&) {
  return Refusal(Status::unavailable);
}

// False if there is nowhere to queue for now, or it is cancelled.
bool Wait::make_stand_ins(std::span<const Demand> demands) {
  // A query binds the real handle.
  if (!std::ranges::all_of(demands,
                           [&](const Demand& demand) { return client_.query(demand.quota).has_value(); }))
    return false;
  detail::Connection& connection = Access::connection(client_);
  detail::Patience patience(connection.options().patience);
  detail::Seat* const seat = connection.seat();
  if (seat == nullptr || detail::Connection::claim_lane(*seat, patience) != Status::ok) return false;

  const std::scoped_lock lock(mutex_);
  stand_ins_.clear();
  for (const Demand& demand : demands) {
    const detail::Handle& real = Access::handle(demand.quota);
    auto stand_in = std::make_shared<detail::Handle>(real.name + std::string(kMaxNameBytes, ' '));
    stand_in->level_ends = real.level_ends;
    stand_in->binding = real.binding.load();
    stand_ins_.push_back({Access::quota(std::move(stand_in)), demand.amount});
  }
  attachment_ = seat->attachment;
  lane_ = &seat->journal->lane();
  return !cancelled_;
}

// If the thread has followed the daemon to a new segment, its lane is one of this process's. The others that
// wake queue again with the tickets that they had.
void Wait::rouse() const {
  const detail::Seat* const seat = Access::connection(client_).newest_seat();
  const std::shared_ptr<detail::Attachment>& newest = seat != nullptr ? seat->attachment : attachment_;
  for (shm::Lane& lane : newest->segment().lanes) {
    const bool suspect =
        newest == attachment_ ? &lane == lane_ : lane.session.load() == newest->holder().session;
    if (suspect && lane.waiter.turn.replace(shm::Turn::waiting, shm::Turn::absent))
      shm::futex_wake(&lane.waiter.turn);
  }
}

void Wait::cancel() {
  if (!thread_.joinable()) return;
  std::unique_lock lock(mutex_);
  cancelled_ = true;
  for (const Item& item : stand_ins_) Access::handle(std::get<Quota>(item.quota)).binding = UINT64_MAX;
  // Again and again, since the thread may be about to sleep.
  while (!answer_) {
    if (attachment_) rouse();
    answered_.wait_for(lock, std::chrono::milliseconds(1));
  }
  lock.unlock();
  thread_.join();
  answer_.reset();
}

Answer Wait::take() {
  if (process_ != getpid()) return Refusal(Status::unavailable);
  thread_.join();
  Answer answer = *std::exchange(answer_, std::nullopt);
  Hold* const hold = std::get_if<Hold>(&answer);
  if (hold == nullptr || intent_ == Intent::reserve) return answer;
  const Outcome outcome = hold->commit();
  return outcome ? Answer(Balance{hold->available(), hold->version(), false}) : Answer(outcome.error());
}

}  // namespace allot::python
