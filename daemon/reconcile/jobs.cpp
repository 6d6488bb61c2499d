#include "daemon/reconcile/jobs.hpp"

#include <spdlog/spdlog.h>

#include <condition_variable>
#include <thread>

#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "daemon/reconcile/scan_command.hpp"

namespace allot::reconcile {
namespace {

std::uint64_t size_of(const Difference& difference) { return std::abs(difference.change()); }

std::string summary_of(const std::vector<Difference>& differences) {
  const Difference& largest = *std::ranges::max_element(differences, {}, size_of);
  return fmt::format("{} is booked at {} and is really {}{}; differences: {}, applied: {}",
                     text::printable(largest.quota), largest.booked, largest.actual,
                     largest.obstacle.empty() ? "" : fmt::format(" ({})", largest.obstacle),
                     differences.size(), std::ranges::count(differences, true, &Difference::applied));
}

}  // namespace

class Jobs::Job {
 public:
  Job(Jobs& owner, config::ReconcileJob settings)
      : owner_(owner),
        settings_(std::move(settings)),
        thread_([this](const std::stop_token& stop) { repeat(stop); }) {}

  // A job that has only moved to another line goes on undisturbed.
  [[nodiscard]] bool is(config::ReconcileJob settings) const {
    settings.place = settings_.place;
    return settings == settings_;
  }

  // With the owner's mutex held.
  void add_alerts(std::vector<std::string>& alerts) const {
    const auto overdue = std::max<std::chrono::milliseconds>(2 * settings_.every, std::chrono::minutes(1));
    if (alert_) alerts.push_back(*alert_);
    if (Clock::now() > due_ + overdue)
      alerts.push_back(fmt::format("{}: still running after {}", name(), text::format_duration(overdue)));
  }

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] std::string name() const {
    if (settings_.command.empty()) return "scan " + text::printable(settings_.file.native());
    return "scan " + text::printable(fmt::format("{}", fmt::join(settings_.command, " ")));
  }

  void repeat(const std::stop_token& stop) {
    std::condition_variable_any sleeper;
    while (!stop.stop_requested()) {
      try {
        settings_.command.empty() ? scan_file(stop) : scan_by_command(stop);
      } catch (const Stopped&) {
        return;
      } catch (const std::exception& error) {
        file_time_.reset();
        conclude(fmt::format("{}: {}", name(), error.what()));
      }
      std::unique_lock lock(owner_.mutex_);
      due_ = std::max(due_ + settings_.every, Clock::now());
      sleeper.wait_until(lock, stop, due_, [] { return false; });
    }
  }

  void scan_by_command(const std::stop_token& stop) {
    const log::Position as_of = owner_.reconciler_.position_now();
    reconcile(run_scan_command(settings_.command, owner_.folder_, stop), as_of, stop);
  }

  // A file tells of the moment when it was written. Taken as of now, it would undo all that came since.
  void scan_file(const std::stop_token& stop) {
    if (!std::filesystem::is_regular_file(settings_.file)) throw std::runtime_error("there is no such file");
    const std::filesystem::file_time_type written = std::filesystem::last_write_time(settings_.file);
    if (std::exchange(file_time_, written) == written) return;
    std::vector<config::ScanRow> rows = config::read_scan(settings_.file);
    if (std::filesystem::last_write_time(settings_.file) != written) return;  // it is still being written
    const auto wall = std::chrono::floor<std::chrono::milliseconds>(std::chrono::file_clock::to_sys(written));
    reconcile(std::move(rows), owner_.reconciler_.position_at(wall.time_since_epoch().count()), stop);
  }

  void reconcile(std::vector<config::ScanRow> rows, log::Position as_of, const std::stop_token& stop) {
    const std::vector<Difference> differences =
        owner_.reconciler_.run({std::move(rows), settings_.apply, "allotd", name()}, as_of, stop);
    if (differences.empty()) return conclude(std::nullopt);
    const std::string summary = fmt::format("{}: {}", name(), summary_of(differences));
    const auto is_alarming = [&](const Difference& difference) {
      return size_of(difference) > settings_.alert_above.value_or(UINT64_MAX);
    };
    if (std::ranges::any_of(differences, is_alarming)) return conclude(summary);
    spdlog::info("{}", summary);
    conclude(std::nullopt);
  }

  void conclude(std::optional<std::string> alert) {
    const bool is_new = alert && alert != alert_;
    if (is_new) spdlog::warn("alert: {}", *alert);
    const std::scoped_lock lock(owner_.mutex_);
    ++owner_.totals_.scans;
    owner_.totals_.alerts_raised += is_new ? 1 : 0;
    alert_ = std::move(alert);
  }

  Jobs& owner_;
  const config::ReconcileJob settings_;
  std::optional<std::filesystem::file_time_type> file_time_;
  std::optional<std::string> alert_;
  Clock::time_point due_ = Clock::now();
  std::jthread thread_;
};

Jobs::Jobs(Reconciler& reconciler, std::filesystem::path folder)
    : reconciler_(reconciler), folder_(std::move(folder)) {}

Jobs::~Jobs() = default;

void Jobs::follow(const std::vector<config::ReconcileJob>& wanted) {
  std::list<Job> unwanted;  // joined once the lock is given up
  const std::scoped_lock lock(mutex_);
  unwanted.swap(jobs_);
  for (const config::ReconcileJob& settings : wanted) {
    const auto running = std::ranges::find_if(unwanted, [&](const Job& job) { return job.is(settings); });
    if (running == unwanted.end()) {
      jobs_.emplace_back(*this, settings);
    } else {
      jobs_.splice(jobs_.end(), unwanted, running);
    }
  }
}

Jobs::Health Jobs::health() {
  const std::scoped_lock lock(mutex_);
  Health health = totals_;
  for (const Job& job : jobs_) job.add_alerts(health.alerts);
  return health;
}

}  // namespace allot::reconcile
