#include "client/python/native/wait.hpp"

#include <sys/eventfd.h>

#include <csignal>

#include "client/src/connection.hpp"

namespace allot::python {

Wait::Wait(Client client, Items items, const ReserveOptions& options, MethodIntent intent)
    : client_(std::move(client)),
      items_(std::move(items)),
      key_(options.key),
      options_(options),
      intent_(intent),
      ready_(eventfd(0, EFD_CLOEXEC)) {
  if (!ready_) throw std::system_error(errno, std::generic_category(), "cannot make a descriptor to wait on");
  options_.key = key_;
  for (NamedAmount& item : items_) {
    if (const auto* borrowed = std::get_if<const Quota*>(&item.quota)) item.quota = Quota(**borrowed);
  }
  // With no key to make a repeat safe, nothing is spent until the caller takes the answer.
  thread_ = std::jthread(
      [this, asked = key_.empty() ? MethodIntent::reserve : intent](const std::stop_token& stop) {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, nullptr);
        options_.stop = &stop;
        try {
          answer_ = ask(client_, items_, options_, asked);
        } catch (const std::exception&) {
          answer_ = Refusal(Status::unavailable);
        }
        eventfd_write(ready_.get(), 1);
      });
}

void Wait::cancel() {
  detail::expect_sleep();
  thread_ = {};
  answer_.reset();
}

Answer Wait::take() {
  if (process_ != getpid()) return Refusal(Status::unavailable);
  thread_.join();
  Answer answer = *std::exchange(answer_, std::nullopt);
  Hold* const hold = std::get_if<Hold>(&answer);
  if (hold == nullptr || intent_ == MethodIntent::reserve) return answer;
  const Outcome outcome = hold->commit();
  return outcome ? Answer(Balance{hold->available(), hold->version(), false, hold->limits()})
                 : Answer(outcome.error());
}

}  // namespace allot::python
