// The part of Allowances through which a fleet's billing hosts learn of each other's true-ups.
#include "billing/pricing/catalog.hpp"
#include "daemon/engine/allowance/allowances.hpp"
#include "daemon/engine/policy/true_up_cursors.hpp"

namespace allot::engine {
namespace {

// Empty unless it is a tenant's own budget.
std::string owner_of_budget(const Context& context, std::uint32_t quota) {
  const billing::Catalog* const catalog = context.config->metering.catalog.get();
  const std::string& name = context.ledger_state.account(quota).name;
  const std::optional<std::string_view> tenant =
      catalog ? billing::tenant_in(catalog->budget, name) : std::nullopt;
  return tenant && name == billing::quota_for(catalog->budget, *tenant) ? std::string(*tenant) : "";
}

}  // namespace

std::optional<lending::BookedTrueUps> Allowances::own_true_ups(std::uint32_t quota) const {
  if (!quotas_.rule(quota)->is_budget() || !has_billing_host(*context_.config)) return std::nullopt;
  const std::string tenant = owner_of_budget(context_, quota);
  return tenant.empty() ? std::nullopt : std::optional(booked_true_ups(context_, tenant));
}

void Allowances::take_true_ups(std::uint32_t quota, Allowance& state, const lending::LenderGrant& grant) {
  if (!quotas_.rule(quota)->is_budget()) return;
  if (grant.repeats_true_ups) return forget_own_true_ups(quota, state);
  const bool is_news = state.others_true_ups.value_or(lending::BookedTrueUps()) != grant.others_true_ups;
  state.others_true_ups = grant.others_true_ups;
  if (!std::exchange(state.awaits_true_ups, false) && !is_news) return;
  const config::Config& config = *context_.config;
  const std::string tenant = owner_of_budget(context_, quota);
  if (!tenant.empty() && has_billing_host(config) &&
      config.fleet->billing_host(config.domain, tenant)->host == config.fleet->host)
    context_.awaited_reviews.insert(tenant);
}

// This ledger is from a backup, and the pool has them in the share of the one that was lost. It hears that
// they are forgotten only once that is durable.
void Allowances::forget_own_true_ups(std::uint32_t quota, Allowance& state) {
  if (!own_true_ups(quota)) return;
  const std::string own = true_up_cursor::kOwn + owner_of_budget(context_, quota);
  replace_cursors(context_, own + '/', {});
  record(quota, state, ledger::CursorSet{own, 0});
  state.urgent = true;
}

const lending::BookedTrueUps* Allowances::others_true_ups(std::uint32_t quota) {
  Allowance* const state = find(quota);
  if (state == nullptr) return nullptr;
  if (state->others_true_ups) return &*state->others_true_ups;
  if (!std::exchange(state->awaits_true_ups, true) && state->ticket == 0)
    nudge(context_.ledger_state.account(quota).name);
  return nullptr;
}

void Allowances::forget_others_true_ups() {
  for (auto& [quota, state] : allowances_) state.others_true_ups.reset();
}

void Allowances::expect_true_up(std::uint32_t quota) {
  Allowance* const state = find(quota);
  if (state == nullptr) return;
  state->expects_true_up = true;
  attend(quota, *state);
}

void Allowances::on_refund(std::uint32_t quota, bool has_changed) {
  Allowance* const state = find(quota);
  if (state != nullptr && (!std::exchange(state->reports_refund, true) || has_changed))
    nudge(context_.ledger_state.account(quota).name);
}

void Allowances::report_atomically(std::uint32_t quota, const std::function<void()>& book) {
  if (Allowance* const state = find(quota)) state->is_booking_true_up = true;
  book();
  if (Allowance* const state = find(quota)) {
    state->is_booking_true_up = false;
    attend(quota, *state);
  }
}

}  // namespace allot::engine
