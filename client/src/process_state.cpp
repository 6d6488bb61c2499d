#include "client/src/process_state.hpp"

#include <pthread.h>

#include <csignal>

namespace allot::detail {

// A key rather than a thread_local object: its destructor runs again if a later one drops a hold.
ThreadLocals& ThreadLocals::get() {
  static const pthread_key_t kKey = [] {
    pthread_key_t key{};
    pthread_key_create(&key, [](void* state) {
      last_thread_state = nullptr;
      delete static_cast<ThreadLocals*>(state);
    });
    return key;
  }();
  auto* state = static_cast<ThreadLocals*>(pthread_getspecific(kKey));
  if (state == nullptr) {
    state = new ThreadLocals;
    pthread_setspecific(kKey, state);
  }
  return *state;
}

ProcessState& ProcessState::get() {
  expect_sleep();  // whoever has its mutex may be waiting for the daemon
  static auto* const state = [] {
    ThreadLocals::get();  // so that no fork finds the key half made
    pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); },
                   [] { get().after_fork_in_child(); });
    return new ProcessState;
  }();
  return *state;
}

void ProcessState::after_fork_in_child() {
  ++process_incarnation;
  last_thread_state = nullptr;
  std::list<ThreadState>& thread_states = ThreadLocals::get().thread_states;
  for (ThreadState& thread_state : thread_states)
    thread_state.writer.reset();  // the journals are still the parent's
  thread_states.clear();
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

void Connection::start_watcher() noexcept {
  // The thread inherits the mask, and must take none of the program's signals.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const auto body = [](void* connection) -> void* {
    static_cast<Connection*>(connection)->watch();
    return nullptr;
  };
  has_watcher_ = pthread_create(&thread, nullptr, body, this) == 0;
  if (has_watcher_) pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace allot::detail
