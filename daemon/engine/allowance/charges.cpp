// The part of Allowances that sees usage being booked: commits, which must fit under the floor, and charges,
// which raise it.
#include "daemon/engine/allowance/allowances.hpp"

namespace allot::engine {
namespace {

// The rules under which every operation that is still to be booked began, or zero if they may differ.
constexpr std::string_view kLentUnder = "lent_under";

// Of all that decides whether a commit had to fit under a ceiling. Zero if nothing is lent.
std::uint64_t fingerprint_of_scopes(const config::Config& config) {
  static const shm::Hasher kHasher({0, 0});
  const auto is_lent = [](const auto& rule) { return rule->scope != config::Scope::host; };
  if (std::ranges::none_of(config.rules.all(), is_lent)) return 0;
  std::uint64_t sum = 0;
  for (const auto& rule : config.rules.all()) {
    const std::array<std::uint64_t, 5> parts{kHasher.name(rule->name).low, is_lent(rule), rule->shadow,
                                             rule->charge_overrun == true, rule->charge_overrun == false};
    sum += kHasher.words(parts);
  }
  // A meter changes the default of `overrun`.
  for (const std::string& quota : config.metering.quotas) sum += kHasher.name(quota).low;
  return sum | 1;
}

}  // namespace

bool Allowances::admit_commit(const shm::Item& item, std::uint64_t used) {
  const bool overruns =
      used > item.amount &&
      (trusting_ || (quotas_.rule(item.quota) != nullptr && quotas_.charges_overrun(item.quota)));
  bool fits = true;
  for_each_level(context_.ledger_state, item, [&](std::uint32_t quota, unsigned, shm::Kind kind) {
    if (kind != shm::Kind::capacity || trusting_ || !lends(quota) || quotas_.rule(quota)->shadow) return;
    const ledger::Account& account = context_.ledger_state.account(quota);
    fits &= account.committed + (overruns ? item.amount : used) <= account.ceiling;
  });
  if (!fits || !overruns) return fits;
  for_each_level(context_.ledger_state, item, [&](std::uint32_t quota, unsigned, shm::Kind kind) {
    if (kind == shm::Kind::capacity) raise_floor(quota, used - item.amount);
  });
  return true;
}

void Allowances::raise_floor(std::uint32_t quota, std::uint64_t amount) {
  if (context_.ledger_state.allowance(quota) != nullptr)
    context_.recorder.record(
        ledger::CeilingSet{quota, context_.ledger_state.account(quota).ceiling + amount});
}

// The lender may raise the allowance to cover it before the counter has it, and that room is nobody's.
void Allowances::on_charge(std::uint32_t quota, std::uint64_t amount) {
  raise_floor(quota, amount);
  Allowance* const state = find(quota);
  if (state == nullptr || !shm::in_place(shm::Safeguard::allowance_charge)) return;
  state->uncounted += amount;
  quotas_.after_recount(quota, while_open(quota, *state, [this, quota, amount](Allowance& charged) {
                          charged.uncounted -= amount;
                          attend(quota, charged);
                        }));
}

// Or a restart with the last config would not know that clients had seen another.
void Allowances::before_config(const config::Config& config) {
  const std::uint64_t booked_under = context_.ledger_state.cursor(kLentUnder);
  if (booked_under == 0 || booked_under == fingerprint_of_scopes(config)) return;
  context_.recorder.record(ledger::CursorSet{std::string(kLentUnder), 0});
  context_.recorder.flush();
}

std::optional<std::uint64_t> Allowances::allow_for_old_rules() {
  const std::uint64_t rules = fingerprint_of_scopes(*context_.config);
  ++rule_changes_;
  trusting_ = rules != 0 && rules != context_.ledger_state.cursor(kLentUnder) &&
              shm::in_place(shm::Safeguard::allowance_old_rules);
  return trusting_ ? std::optional(rule_changes_) : std::nullopt;
}

void Allowances::on_old_rules_drained(std::uint64_t change) {
  if (change != rule_changes_) return;
  trusting_ = false;
  for (auto& [quota, state] : allowances_) {
    const ledger::Account& account = context_.ledger_state.account(quota);
    if (account.used() > account.ceiling) record(quota, state, ledger::CeilingSet{quota, account.used()});
  }
  context_.recorder.record(
      ledger::CursorSet{std::string(kLentUnder), fingerprint_of_scopes(*context_.config)});
}

}  // namespace allot::engine
