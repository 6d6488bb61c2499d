#include "daemon/monitor/sampling/observer.hpp"

#include <spdlog/spdlog.h>

namespace allot::monitor {
namespace {

constexpr std::size_t kMaxWaitingLooks = 64;
// A longer walk goes on after those who wait have been answered.
constexpr unsigned kSlicesPerTurn = 32;

bool is_walking(const View& view) { return view.census.under_way() && !view.vitals.is_null(); }

void forget_figures(View& view) {
  view.vitals = nullptr;
  view.quotas.clear();
}

}  // namespace

Observer::Observer(const server::Sites& sites, std::function<Json()> more_status)
    : more_status_(std::move(more_status)) {
  views_.reserve(sites.size());
  for (const server::Site& site : sites) views_.push_back({site});
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Observer::keep_history(const Pulse& pulse) {
  pulse_ = &pulse;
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
    const std::chrono::milliseconds period = views_.front().site.core.config()->monitor.sample_every;
    *sample_at_ += period * (1 + (now - *sample_at_) / period);
  }
  return work;
}

void Observer::refresh(View& view, const Work& work) try {
  const Pulse* const pulse = pulse_;
  view.health = pulse != nullptr ? pulse->health(&view - views_.data()) : Pulse::Health::ready;
  // One engine's trouble must not delay what is shown of the others.
  if (view.health >= Pulse::Health::paused) return forget_figures(view);
  view.census.advance(view.site.core, work.looks.empty() ? Census::kUnasked : Census::kOnRequest,
                      kSlicesPerTurn);
  if (work.sample || !work.looks.empty()) read_figures(view);
} catch (const EngineSilent&) {
  view.health = Pulse::Health::paused;
  forget_figures(view);
} catch (const std::exception& error) {
  spdlog::error("cannot read the figures for monitoring: {}", error.what());
  forget_figures(view);
}

void Observer::read_figures(View& view) {
  view.quotas = read_quotas(view.site.core, view.census.watched());
  view.vitals = read_vitals(view.site.core);
  view.vitals.update(view.site.domain.empty() ? more_status_() : view.site.metering.status());
  view.vitals["unwatched_quotas"] = view.census.quotas() - view.census.watched().size();
}

}  // namespace allot::monitor
