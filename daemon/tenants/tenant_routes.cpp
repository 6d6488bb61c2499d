#include <fmt/core.h>

#include "base/text/printable.hpp"
#include "daemon/clock/wall_clock.hpp"
#include "daemon/metering/billing_state.hpp"
#include "daemon/tenants/changes.hpp"
#include "daemon/tenants/report.hpp"
#include "daemon/tenants/routes.hpp"

namespace allot::tenants {
namespace {

using ledger::TenantAction;
using ledger::TenantChanged;

constexpr int kAttemptsAtAChange = 100;
// So that a large request holds up no round of the engine for long.
constexpr std::size_t kChangesPerTask = 2000;

std::string tenant_in_reach(const OperatorCall& call, const Json& fields) {
  std::string tenant = checked_tenant(fields);
  if (!call.caller.has_tenant(tenant))
    throw Refused("forbidden", call.caller.name + " has no access to the tenant " + text::quote(tenant));
  const config::Domain* const domain = call.hosted.whole_config()->domains->of_tenant(tenant);
  if ((domain != nullptr ? domain->name : "") != call.hosted.domain)
    throw Refused("invalid", fmt::format("the tenant {} is in another domain", text::quote(tenant)));
  return tenant;
}

void check_known(const OperatorCall& call, const std::string& tenant) {
  bool is_known = call.hosted.core.tenants().find(tenant) != nullptr;
  if (metering::Service* const billing = call.hosted.metering.started(); billing != nullptr && !is_known) {
    billing->with_state([&](metering::BillingState& state) {
      state.freshen();
      is_known = state.account(tenant).is_known();
    });
  }
  if (!is_known) throw Refused("unknown_tenant", "there is no tenant " + text::quote(tenant));
}

// A closed invoice has its days for good.
void check_against_invoices(const server::HostedDomain& hosted, const std::vector<TenantChanged>& changes) {
  const std::int64_t yesterday =
      billing::day_number(absl::ToCivilDay(wall_clock::now(), absl::UTCTimeZone())) - 1;
  const auto reaches_back = [&](const TenantChanged& change) {
    return change.anchor_day != 0 || (ledger::starts_or_ends_plan(change) && change.day < yesterday);
  };
  if (hosted.metering.started() == nullptr || std::ranges::none_of(changes, reaches_back)) return;
  hosted.metering.started()->with_state([&](metering::BillingState& state) {
    const billing::ReadTransaction reading(state.projection().db());
    for (const TenantChanged& change : changes) {
      if (const std::string host = state.placement(change.tenant).elsewhere;
          !host.empty() && change.number != 0 && reaches_back(change)) {
        throw Refused(
            "elsewhere",
            fmt::format("only the host {} knows which invoices of {} are closed; make this change there",
                        text::quote(host), text::quote(change.tenant)));
      }
      billing::TenantAccount account = state.account(change.tenant);
      if (account.closings().empty()) continue;
      const billing::Period last = account.closings().rbegin()->first;
      const std::string closed = fmt::format("the invoice of {} for {} is closed", text::quote(change.tenant),
                                             billing::to_text(last));
      if (change.anchor_day != 0) throw Refused("invalid", closed + ", so its anchor day cannot change");
      const absl::CivilDay open = account.calendar().first_day(last + 1);
      if (ledger::starts_or_ends_plan(change) && billing::day_numbered(change.day) < open)
        throw Refused("invalid", closed + ", so `from` cannot be before " + absl::FormatCivilTime(open));
    }
  });
}

// A fact keeps its day, and commits get theirs only when they are rolled up.
void roll_up_before_new_zones(const server::HostedDomain& hosted, const std::vector<TenantChanged>& changes) {
  const std::shared_ptr<const billing::Catalog> catalog = catalog_of(hosted);
  const absl::Time now = wall_clock::now();
  std::vector<std::string> moving;
  for (const TenantChanged& change : changes) {
    if (change.time_zone.empty()) continue;
    const billing::Calendar old =
        catalog->calendar_of(change.tenant, hosted.core.tenants().find(change.tenant).get());
    billing::Calendar moved = old;
    absl::LoadTimeZone(change.time_zone, &moved.zone);
    if (old.period_at(now) != moved.period_at(now)) moving.push_back(change.tenant);
  }
  if (moving.empty() || hosted.metering.started() == nullptr) return;
  hosted.metering.started()->with_state([&](metering::BillingState& state) {
    state.freshen();
    const auto has_commits = [&](const std::string& tenant) {
      return !state.account(tenant).usage().pending().empty();
    };
    if (std::ranges::any_of(moving, has_commits)) state.roll_up();
  });
}

// Returns whether each was its tenant's next.
std::vector<bool> record_changes(const server::HostedDomain& hosted, std::span<const TenantChanged> changes,
                                 bool only_appends) {
  const auto appended = std::make_shared<std::vector<bool>>();
  // Even with none: an earlier request may have made the same change, and it may not be durable yet.
  do {
    const std::span part = changes.first(std::min(changes.size(), kChangesPerTask));
    changes = changes.subspan(part.size());
    change_ledger(hosted.core, [own = std::vector(part.begin(), part.end()), only_appends,
                                appended](engine::Engine& engine) {
      for (const TenantChanged& change : own) {
        bool is_next = true;
        if (const ledger::TenantPtr known = engine.context.ledger_state.tenants().find(change.tenant))
          is_next = change.number == known->changes.size();
        // A reload may have removed the plan meanwhile, and then the next attempt says so.
        const billing::Catalog* const catalog = engine.context.config->metering.catalog.get();
        if (only_appends && change.action == TenantAction::set && !change.name.empty())
          is_next &= catalog != nullptr && catalog->plans.contains(change.name);
        if (is_next || !only_appends) engine.tenancy.apply(change);
        appended->push_back(is_next);
      }
    });
    std::vector<std::string> names(part.size());
    std::ranges::transform(part, names.begin(), &TenantChanged::tenant);
    if (metering::Service* const billing = hosted.metering.started()) billing->on_tenants(std::move(names));
  } while (!changes.empty());
  return *appended;
}

// Storing a change proves that this host's copy of the tenant was the latest. These would store none.
std::vector<std::string> left_unchanged(const OperatorCall& call, std::span<const Json> requests,
                                        const std::vector<std::string>& names) {
  const std::shared_ptr<const billing::Catalog> catalog = catalog_of(call.hosted);
  const std::optional<std::string> key = checked_key(call.request);
  std::vector<std::string> unchanged;
  for (std::size_t index = 0; index < requests.size(); ++index) try {
      const ledger::TenantPtr tenant = call.hosted.core.tenants().find(names[index]);
      if (!next_change({TenantAction::set, requests[index], *catalog, tenant.get(), wall_clock::now(), key}))
        unchanged.push_back(names[index]);
    } catch (const std::runtime_error&) {
      unchanged.push_back(names[index]);
    }
  return unchanged;
}

// Another host may have stored it a moment ago.
bool lacks_a_plan(const OperatorCall& call, std::span<const Json> requests) {
  const config::MeteringSettings here = call.hosted.core.config()->metering;
  return std::ranges::any_of(requests, [&](const Json& fields) {
    const auto plan = fields.find("plan");
    return plan != fields.end() && plan->is_string() &&
           !(here.catalog &&
             is_on_offer(plan->get_ref<const std::string&>(), *here.catalog, here.rules.get()));
  });
}

// Whoever gives a change its number first has it, and the other makes its own again. Returns the tenants that
// this has changed.
std::set<std::string> make_changes(const OperatorCall& call, TenantAction action,
                                   std::span<const Json> requests) {
  std::vector<std::string> names;
  for (const Json& fields : requests) names.push_back(tenant_in_reach(call, fields));
  if (std::set(names.begin(), names.end()).size() != names.size())
    throw Refused("invalid", "a tenant is named twice");
  if (call.fleet != nullptr && lacks_a_plan(call, requests)) call.fleet->catch_up_plans();
  const std::optional<std::string> key = checked_key(call.request);
  std::set<std::string> changed;
  for (int attempt = 0; attempt < kAttemptsAtAChange; ++attempt) {
    if (call.fleet != nullptr)
      call.fleet->catch_up(attempt == 0 && names.size() > 1 ? left_unchanged(call, requests, names) : names);
    if (action != TenantAction::set && action != TenantAction::credit) check_known(call, names.front());
    const std::shared_ptr<const billing::Catalog> catalog = catalog_of(call.hosted);
    const std::shared_ptr<const config::TenantRules> rules = call.hosted.core.config()->metering.rules;
    std::vector<TenantChanged> changes;
    for (std::size_t index = 0; index < requests.size(); ++index) try {
        const ledger::TenantPtr tenant = call.hosted.core.tenants().find(names[index]);
        std::optional<TenantChanged> change = next_change(
            {action, requests[index], *catalog, tenant.get(), wall_clock::now(), key, rules.get()});
        if (change) changes.emplace_back(std::move(*change)).actor = call.actor;
      } catch (const std::runtime_error& error) {
        if (requests.size() == 1) throw;
        const auto* const refused = dynamic_cast<const Refused*>(&error);
        throw Refused(refused != nullptr ? refused->status : "invalid",
                      fmt::format("tenant {}: {}", text::quote(names[index]), error.what()));
      }
    check_against_invoices(call.hosted, changes);
    roll_up_before_new_zones(call.hosted, changes);
    // Only the store can tell whose a change is: two requests in one millisecond make equal ones.
    const std::vector<bool> stored =
        call.fleet != nullptr ? call.fleet->add(changes) : record_changes(call.hosted, changes, true);
    for (std::size_t index = 0; index < changes.size(); ++index) {
      if (stored[index] && !ledger::has_only_a_key(changes[index])) changed.insert(changes[index].tenant);
    }
    if (std::ranges::count(stored, false) == 0) return changed;
  }
  throw Refused("busy", "the tenant keeps being changed by others; try again");
}

template <TenantAction Action>
Json change_tenant(const OperatorCall& call) {
  if (Action == TenantAction::credit && call.hosted.metering.started() == nullptr)
    throw Refused("invalid",
                  "allotd's config has no [[meter]] and no [[plan]], so credit would pay for nothing");
  const bool is_new = !make_changes(call, Action, {&call.request, 1}).empty();
  const std::string tenant = checked_tenant(call.request);
  Json answer = describe_tenants(call.hosted, call.fleet, {&tenant, 1}, false).front();
  answer["replayed"] = !is_new;
  if (Action == TenantAction::credit) {
    const std::string key = server::text_of(call.request, "key");
    const ledger::TenantPtr known = call.hosted.core.tenants().find(tenant);
    const TenantChanged& first = known->changes.front();
    answer["created"] = first.action == TenantAction::credit && first.name == key;
    answer["expired"] = std::ranges::any_of(known->changes, [&](const TenantChanged& change) {
      return change.name == key && change.expires_wall_ms != 0 &&
             change.expires_wall_ms <= wall_clock::now_ms();
    });
  }
  return answer;
}

Json set_tenants(const OperatorCall& call) {
  const auto& requests = call.batch("tenants").get_ref<const Json::array_t&>();
  for (const Json& fields : requests)
    server::allow_only(fields, {"tenant", "plan", "from", "time_zone", "anchor_day"});
  const std::size_t changed = make_changes(call, TenantAction::set, requests).size();
  return {{"changed", changed}, {"unchanged", requests.size() - changed}};
}

Json show_tenant(const OperatorCall& call) {
  const std::string tenant = tenant_in_reach(call, call.request);
  check_known(call, tenant);
  return describe_tenants(call.hosted, call.fleet, {&tenant, 1}, true).front();
}

// Its `next` is never the name of a tenant that is out of reach.
Json list_tenants(const OperatorCall& call) {
  const std::size_t limit = call.page_limit();
  std::vector<std::string> names;
  for (std::string after = server::text_of(call.request, "after", ""); names.size() <= limit;) {
    const std::vector<ledger::TenantPtr> page = call.hosted.core.tenants().page(after, limit + 1);
    if (page.empty()) break;
    after = page.back()->name();
    for (const ledger::TenantPtr& tenant : page) {
      if (call.caller.has_tenant(tenant->name())) names.push_back(tenant->name());
    }
  }
  const bool has_more = names.size() > limit;
  names.resize(std::min(names.size(), limit));
  return {{"tenants", describe_tenants(call.hosted, call.fleet, names, false)},
          {"next", has_more ? Json(names.back()) : Json()}};
}

}  // namespace

void apply_changes(const server::HostedDomain& hosted, std::span<const TenantChanged> changes) {
  record_changes(hosted, changes, false);
}

std::span<const OperatorRoute> tenant_routes() {
  static const std::vector<OperatorRoute> kRoutes{
      {"tenant_list", "GET", "/v1/tenants", nullptr, {"after", "limit"}, list_tenants},
      {"tenants_set", "POST", "/v1/tenants", nullptr, {"tenants", "key"}, set_tenants},
      {"tenant_show", "GET", "/v1/tenants/{}", "tenant", {}, show_tenant},
      {"tenant_set",
       "PUT",
       "/v1/tenants/{}",
       "tenant",
       {"plan", "from", "time_zone", "anchor_day", "key"},
       change_tenant<TenantAction::set>},
      {"tenant_suspend",
       "POST",
       "/v1/tenants/{}/suspend",
       "tenant",
       {"key"},
       change_tenant<TenantAction::suspend>},
      {"tenant_resume",
       "POST",
       "/v1/tenants/{}/resume",
       "tenant",
       {"key"},
       change_tenant<TenantAction::resume>},
      {"tenant_end",
       "POST",
       "/v1/tenants/{}/end",
       "tenant",
       {"from", "key"},
       change_tenant<TenantAction::end>},
      {"credit_add",
       "POST",
       "/v1/tenants/{}/credits",
       "tenant",
       {"amount", "key", "expires"},
       change_tenant<TenantAction::credit>},
  };
  return kRoutes;
}

}  // namespace allot::tenants
