#include "daemon/monitor/observer.hpp"

#include <spdlog/spdlog.h>

namespace allot::monitor {
namespace {

constexpr std::size_t kMaxWaitingLooks = 64;
// A longer walk goes on after those who wait have been answered.
constexpr unsigned kSlicesPerTurn = 32;

bool is_walking(const View& view) { return view.census.under_way() && !view.vitals.is_null(); }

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
    std::unique_lock lock(mutex_);
    const auto has_work = [this] { return !waiting_.empty() || std::ranges::any_of(views_, is_walking); };
    wake_.wait(lock, stop, [&] { return has_work() || sample_at_; });
    if (sample_at_) wake_.wait_until(lock, stop, *sample_at_, has_work);
    if (stop.stop_requested()) return;
    const std::vector<Look> looks = std::exchange(waiting_, {});
    const Clock::time_point now = Clock::now();
    const bool sampling = sample_at_ && now >= *sample_at_;
    if (sampling) {
      const std::chrono::milliseconds period = views_.front().site.core.config()->monitor.sample_every;
      *sample_at_ += period * (1 + (now - *sample_at_) / period);
    }
    lock.unlock();

    for (View& view : views_) {
      if (stop.stop_requested()) return;
      const bool wanted = sampling || !looks.empty();
      if (wanted || is_walking(view))
        read(view, looks.empty() ? Census::kUnasked : Census::kOnRequest, !wanted);
      if (sampling) view.history.add(view.vitals, view.quotas, Clock::now());
    }
    for (const Look& look : looks) look(views_);
  }
}

void Observer::read(View& view, std::chrono::microseconds rest_per_quota, bool only_walk) try {
  // Whatever fails below leaves the view empty.
  Json vitals = std::exchange(view.vitals, Json());
  view.quotas.clear();
  if (const Pulse* pulse = pulse_) view.health = pulse->health(&view - views_.data());
  // One engine's trouble must not delay what is shown of the others.
  if (view.health >= Pulse::Health::paused) return;
  core::Core& core = view.site.core;
  view.census.advance(core, rest_per_quota, kSlicesPerTurn);
  if (only_walk) return vitals.swap(view.vitals);
  std::vector<QuotaReading> quotas = read_quotas(core, view.census.watched());
  vitals = read_vitals(core);
  vitals.update(view.site.domain.empty() ? more_status_() : view.site.metering.status());
  vitals["unwatched_quotas"] = view.census.quotas() - view.census.watched().size();
  view.vitals = std::move(vitals);
  view.quotas = std::move(quotas);
} catch (const EngineSilent&) {
  view.health = Pulse::Health::paused;
} catch (const std::exception& error) {
  spdlog::error("cannot read the figures for monitoring: {}", error.what());
}

}  // namespace allot::monitor
