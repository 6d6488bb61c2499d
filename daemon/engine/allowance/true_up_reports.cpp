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
  const bool is_news = state.others_true_ups.value_or(lending::BookedTrueUps()) != grant.others_true_ups;
  state.others_true_ups = grant.others_true_ups;
  if (!std::exchange(state.awaits_true_ups, false) && !is_news) return;
  const config::Config& config = *context_.config;
  const std::string tenant = owner_of_budget(context_, quota);
  if (!tenant.empty() && has_billing_host(config) &&
      config.fleet->billing_host(config.domain, tenant)->host == config.fleet->host)
    awaited_reviews_.insert(tenant);
}

const lending::BookedTrueUps* Allowances::others_true_ups(std::uint32_t quota) {
  Allowance* const state = find(quota);
  if (state == nullptr) return nullptr;
  if (std::exchange(state->doubts_true_ups, false)) state->others_true_ups.reset();
  if (state->others_true_ups) return &*state->others_true_ups;
  if (!std::exchange(state->awaits_true_ups, true) && state->ticket == 0)
    nudge(context_.ledger_state.account(quota).name);
  return nullptr;
}

void Allowances::doubt_others_true_ups(std::uint32_t quota) {
  if (Allowance* const state = find(quota)) state->doubts_true_ups = true;
}

}  // namespace allot::engine
