#include "daemon/control/core_link.hpp"

#include <spdlog/spdlog.h>

#include "daemon/control/commit_sums.hpp"
#include "daemon/control/figures.hpp"
#include "ledger/billing/decimal.hpp"
#include "ledger/text/printable.hpp"

namespace allot::server {
namespace {

constexpr std::string_view kChargedThrough = "facts_charged";

// Usage counts against the nearest quota at or above the name, whatever its limit.
void charge_name(engine::Engine& engine, std::string name, std::int64_t units) {
  engine::Registry::Opened opened = engine.registry.open(name);
  while (opened.verdict != shm::Verdict::ok) {
    if (opened.verdict == shm::Verdict::no_record) {
      spdlog::error("the table of quotas is full, so {} metered units miss {}", units, text::quote(name));
    }
    if (name.find('/') == std::string::npos) return;
    name.erase(name.rfind('/'));
    opened = engine.registry.open(name);
  }
  const ledger::Books& books = engine.context.books;
  for (std::uint32_t level = opened.quota; level != shm::kNone; level = books.account(level).parent) {
    units = std::min(units, static_cast<std::int64_t>(
                                shm::kMaxAmount - std::min(books.account(level).used(), shm::kMaxAmount)));
  }
  if (units != 0)
    engine.adjustments.adjust({.quota = opened.quota, .change = units, .cause = ledger::Cause::ingest});
}

}  // namespace

// What waits for the engine. However fast events come, it is one task at a time and one sum a quota.
// Any thread changes the mail and the notice, under the mutex; only the engine's thread takes them.
class CoreLink::Inbox : public std::enable_shared_from_this<Inbox> {
 public:
  struct Mail {
    std::map<std::string, billing::Decimal> units;
    log::Position through = 0;
    std::vector<std::function<void()>> applied;    // called once the units are in the counters
    std::vector<std::function<void()>> impatient;  // the same, or at once if the ledger has no room
  };
  struct Notice {
    std::int64_t as_of_ms = 0;
    std::set<std::string> suspended;
  };

  void change(core::Core& core, const std::function<void(Mail&, Notice&)>& edit) {
    const std::scoped_lock lock(mutex_);
    edit(mail_, notice_);
    if (!std::exchange(posted_, true))
      core.post([self = shared_from_this()](engine::Engine& engine) { self->deliver(engine); });
  }

  void show_notice(engine::Engine& engine) {
    std::unique_lock lock(mutex_);
    Notice notice = notice_;
    lock.unlock();
    engine.context.segment.header->metered_as_of_ms.update(notice.as_of_ms);
    for (const std::string& name : shown_) engine.quotas.suspend(name, notice.suspended.contains(name));
    for (const std::string& name : notice.suspended) engine.quotas.suspend(name, true);
    shown_ = std::move(notice.suspended);
  }

 private:
  void deliver(engine::Engine& engine) {
    const bool has_room = engine.context.recorder.has_room();
    std::unique_lock lock(mutex_);
    posted_ = false;
    // With no room the charges stay, and the next notice tries them again.
    Mail mail = has_room ? std::exchange(mail_, {}) : Mail{.impatient = std::exchange(mail_.impatient, {})};
    lock.unlock();
    show_notice(engine);
    for (const auto& [name, units] : mail.units) charge_name(engine, name, units.saturated_whole());
    if (mail.through != 0)
      engine.context.recorder.record(ledger::CursorSet{std::string(kChargedThrough), mail.through});
    std::ranges::move(mail.impatient, std::back_inserter(mail.applied));
    if (mail.applied.empty()) return;
    const auto tell = [callbacks = std::move(mail.applied)] {
      for (const auto& callback : callbacks) callback();
    };
    // No sync is needed: if the frame is lost, so is its cursor, and the facts give the charges again.
    has_room ? engine.recount.after_repair(tell) : tell();
  }

  std::mutex mutex_;
  Mail mail_;
  Notice notice_;
  bool posted_ = false;
  std::set<std::string> shown_;  // the engine's thread's own
};

CoreLink::CoreLink(core::Core& core) : core_(core), inbox_(std::make_shared<Inbox>()) {
  core_.post([&core, inbox = inbox_](engine::Engine&) {
    core.on_each_engine([inbox](engine::Engine& engine) { inbox->show_notice(engine); });
  });
}

log::Position CoreLink::charged_through() {
  return core_.call<log::Position>(
      [](engine::Engine& engine, const auto& done) { done(engine.context.books.cursor(kChargedThrough)); });
}

void CoreLink::charge(std::vector<billing::Charge> charges, log::Position through,
                      std::function<void()> applied) {
  inbox_->change(core_, [&](Inbox::Mail& mail, Inbox::Notice&) {
    for (const billing::Charge& each : charges) mail.units[each.quota] += each.units;
    mail.through = through;
    mail.applied.push_back(std::move(applied));
  });
}

void CoreLink::after_charges(std::function<void()> callback) {
  inbox_->change(core_,
                 [&](Inbox::Mail& mail, Inbox::Notice&) { mail.impatient.push_back(std::move(callback)); });
}

void CoreLink::publish(std::int64_t counted_as_of_ms, std::set<std::string> suspended) {
  inbox_->change(
      core_, [&](Inbox::Mail&, Inbox::Notice& notice) { notice = {counted_as_of_ms, std::move(suspended)}; });
}

log::Position CoreLink::sync() {
  const auto end = core_.call<log::Position>([](engine::Engine& engine, const auto& done) {
    if (engine.context.recorder.writer().health() != log::Health::ok) return done(0);
    engine.lanes.after_drain([&recorder = engine.context.recorder, done] {
      recorder.end_frame();
      recorder.after_sync([done, position = recorder.writer().appended()] { done(position); });
    });
  });
  if (end == 0) throw std::runtime_error("the quota ledger is not being written");
  return end;
}

void CoreLink::read_commits(log::Position from, log::Position to,
                            const std::function<void(const metering::Commit&)>& visit) {
  if (std::exchange(history_at_, 0) != from) {
    try {
      history_.emplace(core_.ledger_dir(), log::local_disk(), core_.keys()).skip_to(from);
    } catch (const log::Pruned&) {
      spdlog::warn(
          "the quota ledger no longer reaches back to position {}; billing goes on from its oldest file",
          from);
      history_.emplace(core_.ledger_dir(), log::local_disk(), core_.keys());
    }
  }
  CommitSums sums(visit);
  const auto take = [&](const ledger::Event& event, const ledger::Books& books, const log::Frame& frame) {
    sums.take(event, books, frame.time_ms);
  };
  while (history_->next(take, to)) {
  }
  sums.finish();
  history_at_ = to;
}

void CoreLink::pin(std::optional<log::Position> position) { pin_retention(core_, position.value_or(0)); }

Json CoreLink::query(const std::string& quota) {
  return core_.call<Json>([quota](engine::Engine& engine, const auto& done) {
    const engine::Registry::Opened opened = engine.registry.open(quota);
    if (opened.verdict != shm::Verdict::ok) return done(Json());
    engine.after_effect([&engine, done, index = opened.quota] {
      done(engine.quotas.rule(index) ? quota_row(engine, index) : Json());
    });
  });
}

void pin_retention(core::Core& core, log::Position position) {
  core.post([position](engine::Engine& engine) {
    if (engine.context.books.cursor(kRetentionPin) == position) return;
    engine.context.recorder.record(ledger::CursorSet{std::string(kRetentionPin), position});
  });
}

}  // namespace allot::server
