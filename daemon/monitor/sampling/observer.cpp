#include "daemon/monitor/sampling/observer.hpp"

#include <spdlog/spdlog.h>

namespace allot::monitor {
namespace {

constexpr std::size_t kMaxWaitingLooks = 64;
// A longer walk goes on after those who wait have been answered.
constexpr unsigned kSlicesPerTurn = 32;

bool is_walking(const View& view) { return view.statistics.under_way() && !view.vitals.is_null(); }

void forget_figures(View& view) {
  view.vitals = nullptr;
  view.quotas.clear();
}

}  // namespace

Observer::Observer(const server::Domains& hosted_domains, std::function<Json()> more_status)
    : more_status_(std::move(more_status)) {
  views_.reserve(hosted_domains.size());
  for (const server::HostedDomain& hosted : hosted_domains) views_.push_back({hosted});
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Observer::keep_history(const HealthCheck& check) {
  check_ = &check;
  const std::scoped_lock lock(mutex_);
  sample_at_ = Clock::now();
  wake_.notify_one();
}

bool Observer::show(Look look) {
  const std::scoped_lock lock(mutex_);
  if (waiting_.size() == kMaxWaitingLooks) return false;
  waiting_.push_back(std::move(look));
  wake_.notify_one();
  return true;
}

void Observer::run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "allot-monitor");
  for (;;) {
    const Work work = await_work(stop);
    for (View& view : views_) {
      if (stop.stop_requested()) return;
      if (work.sample || !work.looks.empty() || is_walking(view)) refresh(view, work);
      if (work.sample) view.history.add(view.vitals, view.quotas, Clock::now());
    }
    for (const Look& look : work.looks) look(views_);
  }
}

// It has neither a look nor a sample if only a walk is to go on.
Observer::Work Observer::await_work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto has_work = [this] { return !waiting_.empty() || std::ranges::any_of(views_, is_walking); };
  wake_.wait(lock, stop, [&] { return has_work() || sample_at_; });
  if (sample_at_) wake_.wait_until(lock, stop, *sample_at_, has_work);
  const Clock::time_point now = Clock::now();
  Work work{std::exchange(waiting_, {}), sample_at_ && now >= *sample_at_};
  if (work.sample) {
    const std::chrono::milliseconds period = views_.front().hosted.core.config()->monitor.sample_every;
    *sample_at_ += period * (1 + (now - *sample_at_) / period);
  }
  return work;
}

void Observer::refresh(View& view, const Work& work) try {
  const HealthCheck* const check = check_;
  view.health = check != nullptr ? check->health(&view - views_.data()) : HealthCheck::Health::ready;
  // One engine's trouble must not delay what is shown of the others.
  if (view.health >= HealthCheck::Health::paused) return forget_figures(view);
  view.statistics.advance(view.hosted.core,
                          work.looks.empty() ? Statistics::kUnasked : Statistics::kOnRequest, kSlicesPerTurn);
  if (work.sample || !work.looks.empty()) read_figures(view);
} catch (const EngineSilent&) {
  view.health = HealthCheck::Health::paused;
  forget_figures(view);
} catch (const std::exception& error) {
  spdlog::error("cannot read the figures for monitoring: {}", error.what());
  forget_figures(view);
}

void Observer::read_figures(View& view) {
  view.quotas = read_quotas(view.hosted.core, view.statistics.watched());
  view.vitals = read_vitals(view.hosted.core);
  view.vitals.update(view.hosted.domain.empty() ? more_status_() : view.hosted.metering.status());
  view.vitals["unwatched_quotas"] = view.statistics.quotas() - view.statistics.watched().size();
}

}  // namespace allot::monitor
