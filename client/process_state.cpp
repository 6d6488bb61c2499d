#include "client/process_state.hpp"

#include <pthread.h>

namespace allot::detail {

// A key rather than a thread_local object: its destructor runs again if a later one drops a hold.
ThreadState& ThreadState::get() {
  static const pthread_key_t kKey = [] {
    pthread_key_t key{};
    pthread_key_create(&key, [](void* state) {
      last_seat = nullptr;
      delete static_cast<ThreadState*>(state);
    });
    return key;
  }();
  auto* state = static_cast<ThreadState*>(pthread_getspecific(kKey));
  if (state == nullptr) {
    state = new ThreadState;
    pthread_setspecific(kKey, state);
  }
  return *state;
}

ProcessState& ProcessState::get() {
  static auto* const state = [] {
    ThreadState::get();  // so that no fork finds the key half made
    pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); },
                   [] { get().after_fork_in_child(); });
    return new ProcessState;
  }();
  return *state;
}

void ProcessState::after_fork_in_child() {
  ++process_incarnation;
  last_seat = nullptr;
  std::list<Seat>& seats = ThreadState::get().seats;
  for (Seat& seat : seats) seat.journal.reset();  // the lanes are still the parent's
  seats.clear();
  for (const std::weak_ptr<Attachment>& weak : std::exchange(attachments, {})) {
    if (const std::shared_ptr<Attachment> attachment = weak.lock()) attachment->disown();
  }
  for (Connection& connection : connections) {
    connection.attachment_.reset();
    connection.watched_.clear();
    connection.has_watcher_ = false;
    connection.forget_losses();
  }
  mutex.unlock();
}

}  // namespace allot::detail
