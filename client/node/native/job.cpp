#include "job.hpp"

#include <thread>

namespace allot::node {

Job::Job(const Frame& given, Texts texts) : frame(given), texts_(std::move(texts)) {
  allot_stop* opened = nullptr;
  if (allot_stop_open(&opened) != ALLOT_OK) throw std::bad_alloc();
  stop_.reset(opened);
}

Job::~Job() {
  if (!is_taken && status == ALLOT_OK && frame.operation() == Operation::reserve)
    allot_drop(&frame.reply.hold);
}

void Job::stop() {
  is_stopped_ = true;
  allot_stop_request(stop_.get());
}

bool Job::is_long() const {
  const Operation operation = frame.operation();
  return frame.request.wait_ms > 0 || operation == Operation::connect || operation == Operation::sync;
}

bool Job::is_overdue() const {
  const std::chrono::duration<double, std::milli> age = std::chrono::steady_clock::now() - created_;
  return age.count() >= frame.request.patience_ms;
}

void Job::run() noexcept try {
  Call call{.frame = frame, .texts = texts_, .refusal = refusal, .stop = stop_.get()};
  if (frame.operation() == Operation::connect) {
    status = connect();
    return;
  }
  if (frame.is_on_hold()) {
    status = use_hold(call);
  } else if (frame.operation() == Operation::close) {
    status = ALLOT_OK;
  } else if (frame.operation() == Operation::sync) {
    status = sync();
  } else if (!is_stopped_) {
    status = use_client(call);
  }
  // The last owner disconnects, which may call the daemon.
  clients.reset();
} catch (const std::exception&) {
  status = ALLOT_UNAVAILABLE;
}

allot_status Job::connect() {
  const auto open = [this](Owned<allot_client>& into, std::int64_t patience_ms) {
    const allot_connect_options options{.size = sizeof options,
                                        .socket = texts_.words.at(0).c_str(),
                                        .domain = texts_.words.at(1).c_str(),
                                        .patience_ms = patience_ms > 0 ? patience_ms : ALLOT_NO_PATIENCE,
                                        .allow_stale = frame.request.allow_stale != 0};
    allot_client* client = nullptr;
    const allot_status result = allot_connect(&options, &client);
    if (result != ALLOT_OK) message = allot_last_error();
    into.reset(client);
    return result;
  };
  auto made = std::make_shared<Clients>();
  allot_status result = open(made->impatient, 0);
  if (result == ALLOT_OK) result = open(made->patient, static_cast<std::int64_t>(frame.request.patience_ms));
  if (result == ALLOT_OK) clients = std::move(made);
  return result;
}

// Each client knows only of its own operations that were lost with a segment.
allot_status Job::sync() const {
  const allot_status result = allot_sync(clients->impatient.get(), 0);
  return result == ALLOT_OK ? allot_sync(clients->patient.get(), 0) : result;
}

allot_status Job::use_client(Call& call) {
  // A job that spent its patience in the backlog gets no more, or a stalled daemon would make that endless.
  call.client = (is_overdue() ? clients->impatient : clients->patient).get();
  for (std::size_t index = 0; index < quotas.size(); ++index) call.quotas.at(index) = quotas[index].get();

  // A consume with a key is a reserve and a commit. To finish what the event loop began is not to replay it.
  allot_hold begun{};
  const std::string& key = texts_.key;
  const bool was_begun =
      frame.operation() == Operation::consume && !key.empty() &&
      allot_find_by_key(call.client, call.quotas[0], key.data(), key.size(), &begun) == ALLOT_OK &&
      allot_hold_state(&begun) == ALLOT_STATE_HELD;
  const allot_status result = perform(call);
  if (was_begun) frame.reply.replayed = 0;
  return result;
}

// The hold may be the impatient client's, so the patience is supplied here.
allot_status Job::use_hold(const Call& call) const {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const allot_status result = perform(call);
    if ((result != ALLOT_BUSY && result != ALLOT_UNAVAILABLE) || is_overdue()) return result;
  }
}

}  // namespace allot::node
