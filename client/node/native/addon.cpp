// The functions that lib/native.js declares. The main thread and each worker have an Addon of their own.
#include <algorithm>
#include <ctime>
#include <span>
#include <unordered_map>

#include "pool.hpp"
#include "values.hpp"

namespace allot::node {
namespace {

using Arguments = std::span<const napi_value>;

// The library asks the ledger about a hold that has ended or expired, and sleeps then whatever its patience.
bool is_surely_held(const allot_hold& hold) {
  constexpr std::int64_t kMarginMs = 50;
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return allot_hold_state(&hold) == ALLOT_STATE_HELD &&
         allot_hold_expires_at_ms(&hold) > now.tv_sec * 1000 + now.tv_nsec / 1'000'000 + kMarginMs;
}

class Addon {
 public:
  Addon(napi_env env, napi_value exports) : env_(env) {
    napi_value buffer = nullptr;
    void* memory = nullptr;
    check(napi_create_arraybuffer(env, sizeof(Frame), &memory, &buffer));
    check(napi_create_reference(env, buffer, 1, &frame_reference_));
    check(napi_set_named_property(env, exports, "frame", buffer));
    frame_ = new (memory) Frame{};
    check(napi_set_instance_data(
        env, this, [](napi_env, void* self, void*) { delete static_cast<Addon*>(self); }, nullptr));
  }

  napi_value listen(Arguments arguments) {
    check(napi_create_threadsafe_function(env_, arguments[0], nullptr, to_js(env_, "allot"), 0, 1, nullptr,
                                          nullptr, this, deliver, &done_));
    check(napi_unref_threadsafe_function(env_, done_));
    pool_ = std::make_shared<Pool>(
        [done = done_](Job& job) { napi_call_threadsafe_function(done, &job, napi_tsfn_nonblocking); });
    // Hooks run in reverse order, so this one runs while the threadsafe function is still there.
    check(napi_add_env_cleanup_hook(env_, [](void* self) { static_cast<Addon*>(self)->shut_down(); }, this));
    return nullptr;
  }

  napi_value run(Arguments arguments) {
    if (frame_->is_on_hold() && !is_surely_held(frame_->reply.hold)) return to_js(env_, ALLOT_BUSY);
    const Texts texts = texts_of(arguments);
    Call call{.frame = *frame_, .texts = texts, .refusal = refusal_};
    if (!frame_->is_on_hold()) {
      const Session& session = session_in_frame();
      call.client = session.clients->impatient.get();
      for (std::size_t index = 0; index < quota_count(); ++index) call.quotas[index] = quota(index).get();
    }
    const allot_status status = perform(call);
    if (status == ALLOT_OK) return nullptr;
    if (frame_->is_on_hold()) refusal_ = kNoRefusal;
    message_.clear();
    return to_js(env_, status);
  }

  napi_value start(Arguments arguments) {
    const auto job = std::make_shared<Job>(*frame_, texts_of(arguments));
    if (frame_->operation() != Operation::connect && !frame_->is_on_hold()) {
      job->clients = session_in_frame().clients;
      for (std::size_t index = 0; index < quota_count(); ++index) job->quotas.push_back(quota(index));
      if (frame_->operation() == Operation::close) session_in_frame() = {};
    }
    if (jobs_.empty()) check(napi_ref_threadsafe_function(env_, done_));
    jobs_.emplace(id_of(job.get()), job);
    pool_->submit(job);
    return to_js(env_, id_of(job.get()));
  }

  napi_value stop(Arguments arguments) {
    double id = 0;
    check(napi_get_value_double(env_, arguments[0], &id));
    jobs_.at(id)->stop();
    return nullptr;
  }

  napi_value open_quota(Arguments arguments) {
    Session& session = sessions_.at(index_of(env_, arguments[0]));
    const std::size_t slot = index_of(env_, arguments[1]);
    allot_quota* opened = nullptr;
    if (allot_quota_open(session.clients->impatient.get(), bytes_of(env_, arguments[2]).c_str(), &opened) !=
        ALLOT_OK) {
      throw std::runtime_error(allot_last_error());
    }
    if (slot >= session.quotas.size()) session.quotas.resize(slot + 1);
    session.quotas[slot].reset(opened, allot_quota_close);
    return nullptr;
  }

  napi_value name_from_parts(Arguments arguments) {
    const std::vector<std::string> words = words_of(env_, arguments[0]);
    std::vector<const char*> parts(words.size());
    std::ranges::transform(words, parts.begin(), &std::string::c_str);
    std::array<char, ALLOT_NAME_SIZE> name{};
    allot_name_from_parts(parts.data(), parts.size(), name.data());
    return to_js(env_, name.data());
  }

  napi_value hold_id(Arguments /*none*/) {
    std::array<char, ALLOT_ID_SIZE> id{};
    allot_hold_id(&frame_->reply.hold, id.data());
    return to_js(env_, id.data());
  }

  napi_value refusal(Arguments arguments) {
    return array_of(env_, allot_status_name(static_cast<allot_status>(index_of(env_, arguments[0]))),
                    message_.c_str(), refusal_.quota, refusal_.home, refusal_.cause,
                    static_cast<double>(refusal_.available), static_cast<double>(refusal_.retry_after_ms),
                    refusal_.queue_length, refusal_.queue_position);
  }

 private:
  struct Session {
    std::shared_ptr<Clients> clients;                  // null once it is closed
    std::vector<std::shared_ptr<allot_quota>> quotas;  // lib/quotas.js chooses the slots
  };

  // An aligned address loses nothing in a double.
  static double id_of(const void* job) { return static_cast<double>(reinterpret_cast<std::uintptr_t>(job)); }

  Session& session_in_frame() { return sessions_.at(static_cast<std::size_t>(frame_->request.client)); }
  [[nodiscard]] std::size_t quota_count() const { return static_cast<std::size_t>(frame_->request.count); }
  const std::shared_ptr<allot_quota>& quota(std::size_t index) {
    return session_in_frame().quotas.at(static_cast<std::size_t>(frame_->request.quotas.at(index)));
  }

  [[nodiscard]] Texts texts_of(Arguments arguments) const {
    return arguments.empty() ? Texts{} : Texts{bytes_of(env_, arguments[0]), words_of(env_, arguments[1])};
  }

  // Node calls it with no `env` for what is left in its queue at the end.
  static void deliver(napi_env env, napi_value listener, void* self, void* job) noexcept {
    if (env == nullptr) return;
    try {
      static_cast<Addon*>(self)->finish(id_of(job), listener);
    } catch (const std::exception&) {
      return;  // the worker is being terminated
    }
  }

  void finish(double id, napi_value listener) {
    const std::shared_ptr<Job> job = std::move(jobs_.at(id));
    jobs_.erase(id);
    if (jobs_.empty()) check(napi_unref_threadsafe_function(env_, done_));
    *frame_ = job->frame;
    refusal_ = job->refusal;
    message_ = job->message;
    if (frame_->operation() == Operation::connect && job->status == ALLOT_OK) add_session(job->clients);
    const std::array arguments{to_js(env_, id), to_js(env_, job->status)};
    check(napi_call_function(env_, listener, listener, arguments.size(), arguments.data(), nullptr));
    job->is_taken = true;
  }

  void add_session(std::shared_ptr<Clients> clients) {
    auto unused = std::ranges::find_if(sessions_, [](const Session& each) { return !each.clients; });
    if (unused == sessions_.end()) unused = sessions_.emplace(unused);
    unused->clients = std::move(clients);
    frame_->request.client = static_cast<double>(unused - sessions_.begin());
  }

  void shut_down() {
    pool_->close();
    for (const auto& [id, job] : jobs_) job->stop();
    jobs_.clear();
    sessions_.clear();
    napi_delete_reference(env_, frame_reference_);
  }

  napi_env env_;
  Frame* frame_ = nullptr;
  napi_ref frame_reference_ = nullptr;
  allot_refusal refusal_ = kNoRefusal;  // of the last call that failed
  std::string message_;
  std::vector<Session> sessions_;
  std::unordered_map<double, std::shared_ptr<Job>> jobs_;  // the event loop stays alive while there are any
  napi_threadsafe_function done_ = nullptr;
  std::shared_ptr<Pool> pool_;
};

template <napi_value (Addon::*Method)(Arguments)>
napi_value entry(napi_env env, napi_callback_info info) noexcept try {
  std::array<napi_value, 3> values{};
  std::size_t count = values.size();
  void* addon = nullptr;
  check(napi_get_cb_info(env, info, &count, values.data(), nullptr, &addon));
  return (static_cast<Addon*>(addon)->*Method)({values.data(), std::min(count, values.size())});
} catch (const std::exception& error) {
  napi_throw_error(env, nullptr, error.what());
  return nullptr;
}

napi_value initialize(napi_env env, napi_value exports) noexcept try {
  auto* const addon = new Addon(env, exports);
  const auto add = [&](const char* name, napi_callback body) {
    napi_value function = nullptr;
    check(napi_create_function(env, name, NAPI_AUTO_LENGTH, body, addon, &function));
    check(napi_set_named_property(env, exports, name, function));
  };
  add("listen", entry<&Addon::listen>);
  add("run", entry<&Addon::run>);
  add("start", entry<&Addon::start>);
  add("stop", entry<&Addon::stop>);
  add("openQuota", entry<&Addon::open_quota>);
  add("nameFromParts", entry<&Addon::name_from_parts>);
  add("holdId", entry<&Addon::hold_id>);
  add("refusal", entry<&Addon::refusal>);
  return exports;
} catch (const std::exception& error) {
  napi_throw_error(env, nullptr, error.what());
  return nullptr;
}

}  // namespace
}  // namespace allot::node

NAPI_MODULE_INIT() { return allot::node::initialize(env, exports); }
