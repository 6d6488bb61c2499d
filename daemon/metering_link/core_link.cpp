#include "daemon/metering_link/core_link.hpp"

#include <spdlog/spdlog.h>

#include "billing/pricing/charges.hpp"
#include "daemon/admin/figures.hpp"
#include "daemon/metering_link/commit_sums.hpp"
#include "daemon/metering_link/invoice_notices.hpp"
#include "daemon/metering_link/usage_charges.hpp"

namespace allot::server {

// What waits for the engine. However fast events come, it is one task at a time and one sum a window.
// Any thread changes the mail and the notice, under the mutex; only the engine's thread takes them.
class CoreLink::Inbox : public std::enable_shared_from_this<Inbox> {
 public:
  struct Mail {
    billing::ChargeSums units;
    std::optional<log::Position> through;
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
  static constexpr std::uint64_t kRetryOwedEveryMs = 100;

  void deliver(engine::Engine& engine) {
    const bool has_room = engine.context.recorder.has_room();
    std::unique_lock lock(mutex_);
    posted_ = false;
    // With no room the charges stay, and the next notice tries them again.
    Mail mail = has_room ? std::exchange(mail_, {}) : Mail{.impatient = std::exchange(mail_.impatient, {})};
    lock.unlock();
    show_notice(engine);
    for (const billing::Charge& charge : mail.units.charges()) book_usage(engine, charge);
    if (mail.through)
      engine.context.recorder.record(ledger::CursorSet{std::string(kChargedThrough), *mail.through});
    if (has_room && engine.context.now.ms >= next_retry_ms_) {
      next_retry_ms_ = engine.context.now.ms + kRetryOwedEveryMs;
      next_owed_ = book_owed_usage(engine, next_owed_);
    }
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

  // The engine's thread's own.
  std::set<std::string> shown_;
  std::string next_owed_;
  std::uint64_t next_retry_ms_ = 0;
};

CoreLink::CoreLink(core::Core& core, OnBalances on_balances)
    : core_(core), on_balances_(std::move(on_balances)), inbox_(std::make_shared<Inbox>()) {
  core_.post([&core, inbox = inbox_](engine::Engine&) {
    core.on_each_engine([inbox](engine::Engine& engine) { inbox->show_notice(engine); });
  });
}

log::Position CoreLink::charged_through(log::Position facts_end) {
  const auto through = core_.call<log::Position>([](engine::Engine& engine, const auto& done) {
    done(engine.context.ledger_state.cursor(kChargedThrough));
  });
  if (through <= facts_end) return through;
  spdlog::warn("facts have been lost, so their usage is taken off the quotas; send their events again");
  Reversal reversal = reverse_lost_usage(core_, facts_end, sync());
  charge(std::move(reversal.charges), reversal.through, [] {});
  // New facts will take the lost ones' positions, and must not pass for charged after a crash.
  sync();
  return reversal.through;
}

void CoreLink::charge(std::vector<billing::Charge> charges, log::Position through,
                      std::function<void()> applied) {
  inbox_->change(core_, [&](Inbox::Mail& mail, Inbox::Notice&) {
    for (const billing::Charge& each : charges) mail.units.add(each);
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
    engine.journals.after_drain([&recorder = engine.context.recorder, done] {
      recorder.end_frame();
      recorder.after_sync([done, position = recorder.writer().appended()] { done(position); });
    });
  });
  if (end == 0) throw std::runtime_error("the quota ledger is not being written");
  return end;
}

void CoreLink::read_commits(log::Position from, log::Position to, const metering::CommitReader& reader) {
  if (std::exchange(commits_at_, 0) != from) {
    try {
      commits_.emplace(core_.ledger_dir(), core_.keys()).skip_to(from);
    } catch (const log::Pruned&) {
      spdlog::warn(
          "the quota ledger no longer reaches back to position {}; billing goes on from its oldest file",
          from);
      commits_.emplace(core_.ledger_dir(), core_.keys());
    }
  }
  read_commit_sums(*commits_, to, reader);
  commits_at_ = to;
}

void CoreLink::pin(std::optional<log::Position> position) { pin_retention(core_, position.value_or(0)); }

template <class T>
static T with_room(core::Core& core, std::function<T(engine::Engine&)> task) {
  std::optional<T> result = core.call<std::optional<T>>([task](engine::Engine& engine, const auto& done) {
    if (!engine.context.recorder.has_room()) return done(std::nullopt);
    engine.recount.after_repair([done, made = task(engine)] { done(made); });
  });
  if (!result) throw std::runtime_error("the quota ledger is not being written");
  return std::move(*result);
}

std::set<std::string> CoreLink::take_awaited_reviews() {
  return core_.call<std::set<std::string>>([](engine::Engine& engine, const auto& done) {
    done(std::exchange(engine.context.awaited_reviews, {}));
  });
}

void CoreLink::ask_pools_again() {
  core_.post([](engine::Engine& engine) { engine.allowances.forget_others_true_ups(); });
}

std::vector<metering::BudgetFigures> CoreLink::update_budgets(
    const std::vector<metering::BudgetUpdate>& updates) {
  return with_room<std::vector<metering::BudgetFigures>>(core_, [updates](engine::Engine& engine) {
    std::vector<metering::BudgetFigures> figures;
    const std::shared_ptr<const billing::Catalog> catalog = engine.context.config->metering.catalog;
    for (const metering::BudgetUpdate& update : updates) {
      if (update.tiers) engine.tenancy.set_tiers(update.tenant, update.tiers->period, update.tiers->units);
      const bool is_deferred = update.true_up && !engine.true_ups.apply(update.tenant, *update.true_up);
      if (update.is_billed_elsewhere) engine.true_ups.give_up(update.tenant);
      const std::optional<std::uint32_t> budget =
          catalog && !catalog->budget.empty()
              ? engine.context.ledger_state.find(billing::quota_for(catalog->budget, update.tenant))
              : std::nullopt;
      if (budget && update.is_billed_elsewhere) engine.allowances.expect_true_up(*budget);
      figures.push_back({engine.true_ups.total(update.tenant),
                         budget ? engine.context.ledger_state.account(*budget).ever_spent() : 0,
                         is_deferred});
    }
    return figures;
  });
}

void CoreLink::set_balances(const std::vector<ledger::BalanceSet>& balances) {
  with_room<bool>(core_, [balances](engine::Engine& engine) {
    for (const ledger::BalanceSet& balance : balances) engine.tenancy.apply(balance);
    return true;
  });
  on_balances_(balances);
}

std::vector<metering::Announced> CoreLink::announced() {
  return core_.call<std::vector<metering::Announced>>(
      [](engine::Engine& engine, const auto& done) { done(announced_invoices(engine.context)); });
}

void CoreLink::announce(std::int64_t after, const std::vector<metering::ClosedInvoice>& invoices) {
  with_room<bool>(core_, [after, invoices](engine::Engine& engine) {
    announce_invoices(engine.context, after, invoices);
    return true;
  });
}

Json CoreLink::query(const std::string& quota) {
  return core_.call<Json>([quota](engine::Engine& engine, const auto& done) {
    const engine::Registry::Opened opened = engine.registry.open(quota);
    if (opened.code != shm::ResultCode::ok) return done(Json());
    engine.after_effect([&engine, done, index = opened.quota] {
      done(engine.quotas.rule(index) ? quota_row(engine, index) : Json());
    });
  });
}

void pin_retention(core::Core& core, log::Position position) {
  core.post([position](engine::Engine& engine) {
    if (engine.context.ledger_state.cursor(kRetentionPin) == position) return;
    engine.context.recorder.record(ledger::CursorSet{std::string(kRetentionPin), position});
  });
}

}  // namespace allot::server
