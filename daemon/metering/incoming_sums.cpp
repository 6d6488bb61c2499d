#include "daemon/metering/incoming_sums.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "base/text/printable.hpp"
#include "billing/facts/refused.hpp"
#include "billing/pricing/stamp.hpp"

namespace allot::metering {
namespace {

constexpr std::chrono::seconds kSenderGoneAfter(10);

// As for the facts that they will become.
void check_sender(const config::Principal& principal, const SumsMessage& message) {
  const auto forbid = [&](std::string_view what, std::string_view name) {
    throw billing::BillingError(
        "forbidden", fmt::format("{} may not send for the {} {}", principal.name, what, text::quote(name)));
  };
  if (!principal.has_scope(config::kOperateScope) && !principal.sources.contains(billing::kFleetSource))
    forbid("source", billing::kFleetSource);
  if (!principal.has_source(billing::kLedgerSource)) forbid("source", billing::kLedgerSource);
  for (const auto& [tenant, sums] : message.tenants) {
    if (!principal.has_tenant(tenant)) forbid("tenant", tenant);
  }
}

void add_new_usage(const billing::Catalog& catalog, std::string_view tenant, const UsageKind& kind,
                   const TenantSums::Sum& old, const TenantSums::Sum& sum, NewUsage& usage) {
  usage.commits += sum.commits - old.commits;
  usage.charged += static_cast<std::int64_t>(sum.charged - old.charged);
  const billing::Price* const price = kind.is_priced ? kind.pricing(catalog, tenant).price : nullptr;
  const bool is_free = kind.is_priced && price == nullptr;
  if (!is_free) usage.uses.push_back({price, sum.amount - old.amount});
}

}  // namespace

IncomingSums::IncomingSums(billing::Projection& projection, const billing::Catalog& catalog)
    : projection_(projection) {
  try {
    load(catalog);
  } catch (const std::runtime_error& error) {
    spdlog::warn("the other hosts' sums are lost until they send them again: {}",
                 text::printable(error.what()));
    senders_.clear();
  }
  projection.on_facts(std::bind_front(&IncomingSums::on_facts, this));
}

void IncomingSums::load(const billing::Catalog& catalog) {
  billing::Database& db = projection_.db();
  for (billing::Rows row = db.query("SELECT message FROM sums ORDER BY ledger_from"); row.next();)
    add(catalog, SumsMessage::read(catalog, row.text(0)), [](const auto&...) {});
  // The facts that have come since they were stored.
  for (billing::Rows row = db.query("SELECT DISTINCT tenant, records.position FROM sums CROSS JOIN records "
                                    "USING (tenant) WHERE records.position >= sums.position");
       row.next();)
    on_facts(projection_.read(row.text(0), row.number(1)));
}

void IncomingSums::take(const billing::Catalog& catalog, const config::Principal& principal,
                        std::string_view text, const OnUsage& on_usage) {
  SumsMessage message = SumsMessage::read(catalog, text);
  check_sender(principal, message);
  projection_.catch_up();
  // It may have been made just before a roll-up, whose facts have overtaken it.
  const auto last = last_facts_.find(message.fact_log);
  if (last == last_facts_.end() || !last->second.covers(message.from))
    add(catalog, std::move(message), on_usage);
}

void IncomingSums::add(const billing::Catalog& catalog, SumsMessage message, const OnUsage& on_usage) {
  Sender& sender = senders_[message.fact_log];
  sender.heard_at = Clock::now();
  if (std::exchange(sender.from, message.from) != message.from) clear(sender);
  for (UsageKind& kind : message.kinds) kind.number = sender.sums.kind_like(catalog, kind).number;
  for (auto& [tenant, sums] : message.tenants) {
    TenantSums& known = sender.sums.by_tenant[tenant];
    NewUsage usage;
    for (TenantSums::Sum& sum : sums) {
      const UsageKind& kind = sender.sums.kinds[message.kinds[sum.kind].number - 1];
      sum.kind = kind.number;
      const TenantSums::Sum old = known.of(sum.kind);
      if (sum.commits <= old.commits) continue;
      add_new_usage(catalog, tenant, kind, old, sum, usage);
      known.set(sum);
      sender.last_ms = std::max(sender.last_ms, kind.until_ms - sum.last_before_ms);
    }
    if (usage.commits == 0) continue;
    unstored_.insert(tenant);
    on_usage(tenant, usage);
  }
}

void IncomingSums::on_facts(const billing::FactRecord& record) {
  for (const billing::Fact& fact : record.facts) {
    const std::optional<CommitFactId> id = CommitFactId::of(fact);
    if (!id) continue;
    last_facts_[id->fact_log] = *id;
    const auto found = senders_.find(id->fact_log);
    if (found == senders_.end()) continue;
    Sender& sender = found->second;
    const auto tenant = sender.sums.by_tenant.find(record.tenant);
    if (!id->covers(sender.from) || tenant == sender.sums.by_tenant.end()) continue;
    unstored_.insert(tenant->first);
    const auto& numbers = sender.sums.kind_numbers;
    for (auto kind = numbers.upper_bound({id->kind, id->first_ms});
         kind != numbers.end() && kind->first.first == id->kind; ++kind) {
      const TenantSums::Sum& sum = tenant->second.of(kind->second);
      if (sum.commits != 0 && kind->first.second - sum.last_before_ms <= id->last_ms)
        tenant->second.set({sum.kind});
    }
  }
}

void IncomingSums::follow(const billing::Catalog& catalog) {
  for (auto& [fact_log, sender] : senders_) {
    for (UsageKind& kind : sender.sums.kinds) {
      kind.meter = catalog.meter(kind.type);
      kind.listed = kind.look_up_pricing(catalog, "");
    }
  }
}

std::vector<std::string> IncomingSums::drop_abandoned(
    const std::function<absl::Time(std::string_view)>& complete_through) {
  std::vector<std::string> tenants;
  for (auto next = senders_.begin(); next != senders_.end();) {
    Sender& sender = next->second;
    const auto& by_tenant = sender.sums.by_tenant;
    const bool is_gone = Clock::now() - sender.heard_at >= kSenderGoneAfter &&
                         (by_tenant.empty() ||
                          complete_through(by_tenant.begin()->first) > absl::FromUnixMillis(sender.last_ms));
    if (is_gone) std::ranges::move(clear(sender), std::back_inserter(tenants));
    next = is_gone ? senders_.erase(next) : std::next(next);
  }
  return tenants;
}

std::vector<std::string> IncomingSums::clear(Sender& sender) {
  std::vector<std::string> tenants;
  for (const auto& [tenant, sums] : sender.sums.by_tenant) {
    if (std::ranges::any_of(sums.places(), &TenantSums::Sum::commits)) tenants.push_back(tenant);
  }
  unstored_.insert(tenants.begin(), tenants.end());
  sender.sums = {};
  return tenants;
}

void IncomingSums::store(const std::vector<std::string>& tenants) {
  const auto is_unstored = [this](const std::string& tenant) { return unstored_.contains(tenant); };
  if (std::ranges::none_of(tenants, is_unstored)) return;
  billing::Database& db = projection_.db();
  try {
    db.run("BEGIN");
    for (const std::string& tenant : tenants) {
      if (is_unstored(tenant)) store(tenant);
    }
    db.run("COMMIT");
  } catch (...) {
    db.roll_back();
    throw;
  }
  for (const std::string& tenant : tenants) unstored_.erase(tenant);
}

void IncomingSums::store(const std::string& tenant) {
  billing::Database& db = projection_.db();
  db.run("DELETE FROM sums WHERE tenant = ?", tenant);
  for (const auto& [fact_log, sender] : senders_) {
    const auto found = sender.sums.by_tenant.find(tenant);
    if (found == sender.sums.by_tenant.end()) continue;
    SumsWriter writer(sender.sums);
    std::vector<std::uint32_t> written;
    writer.add(tenant, found->second.places(), written);
    if (writer.size() == 0) continue;
    db.run("INSERT INTO sums VALUES (?, ?, ?, ?, ?)", tenant, static_cast<std::int64_t>(fact_log),
           static_cast<std::int64_t>(sender.from), static_cast<std::int64_t>(projection_.position()),
           writer.text(fact_log, sender.from));
  }
}

void IncomingSums::store_all() {
  each_host([this](const PendingSums& sums) {
    for (const auto& [tenant, of_tenant] : sums.by_tenant) unstored_.insert(tenant);
  });
  store(std::vector(unstored_.begin(), unstored_.end()));
}

void IncomingSums::each_host(const std::function<void(const PendingSums&)>& visit) const {
  for (const auto& [fact_log, sender] : senders_) visit(sender.sums);
}

}  // namespace allot::metering
