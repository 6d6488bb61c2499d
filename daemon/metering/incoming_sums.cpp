#include "daemon/metering/incoming_sums.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <random>

#include "base/text/json_depth.hpp"
#include "base/text/printable.hpp"
#include "billing/facts/event.hpp"
#include "billing/facts/refused.hpp"
#include "billing/pricing/stamp.hpp"
#include "daemon/metering/commit_fact_id.hpp"
#include "daemon/metering/placement.hpp"

namespace allot::metering {
namespace {

// A host that could not reach this one tries again after a second.
constexpr std::chrono::seconds kSumsResentWithin(2);
constexpr std::chrono::seconds kSenderGoneAfter(10);
constexpr int kSumsDepth = 4;

struct SumsMessage {
  std::uint64_t fact_log;
  log::Position from;
  bool has_more;
  std::vector<UsageKind> kinds;
  std::map<std::string, std::vector<TenantSums::Sum>> tenants;  // `kind` is an index
};

void require_of_sums(bool holds, std::string_view otherwise) {
  if (!holds) throw billing::BillingError("invalid", fmt::format("the sums cannot be read: {}", otherwise));
}

UsageKind kind_in(const billing::Catalog& catalog, const nlohmann::json& row) {
  UsageKind kind{.name = row.at(0), .until_ms = row.at(3), .type = row.at(1), .is_priced = row.at(2)};
  require_of_sums(kind.until_ms > billing::kQuarterHourMs && kind.until_ms < INT64_MAX / 1'000'000,
                  "a time is out of range");
  kind.meter = catalog.meter(kind.type);
  if (!kind.is_priced) return kind;
  require_of_sums(kind.name.starts_with(kind.type + '?'), "a name does not start with its meter");
  kind.dimensions_json = kind.name.substr(kind.type.size() + 1);
  require_of_sums(kind.dimensions_json.size() <= billing::kMaxAttributeBytes * 2, "a name is too long");
  kind.dimensions = billing::parse_dimensions(kind.dimensions_json);
  return kind;
}

TenantSums::Sum sum_in(const nlohmann::json& row, std::size_t kinds) {
  const auto at = [&](std::size_t index, std::uint64_t end) -> std::uint64_t {
    require_of_sums(row.at(index).is_number_unsigned() && row[index] < end, "a number is out of range");
    return row[index];
  };
  const auto small_at = [&](std::size_t index, std::uint64_t end) {
    return static_cast<std::uint32_t>(at(index, end));
  };
  const std::uint32_t first_before_ms = small_at(2, billing::kQuarterHourMs + 1);
  return {small_at(0, kinds), small_at(1, 1ULL << 32), first_before_ms, small_at(3, first_before_ms + 1),
          at(4, 1ULL << 63),  at(5, 1ULL << 63)};
}

SumsMessage read_sums(const billing::Catalog& catalog, const config::Principal& sender,
                      const std::string& text) try {
  const auto forbid = [&](std::string_view what, std::string_view name) {
    throw billing::BillingError(
        "forbidden", fmt::format("{} may not send for the {} {}", sender.name, what, text::quote(name)));
  };
  if (!sender.has_scope(config::kOperateScope) && !sender.sources.contains(billing::kFleetSource))
    forbid("source", billing::kFleetSource);
  if (!sender.has_source(billing::kLedgerSource)) forbid("source", billing::kLedgerSource);
  require_of_sums(!text::nests_deeper_than(text, kSumsDepth), "they nest too deep");
  const auto json = nlohmann::json::parse(text);
  require_of_sums(json.at("version") == kSumsVersion, "they have another version");
  SumsMessage message{json.at("fact_log"), json.at("from"), json.at("more")};
  for (const nlohmann::json& row : json.at("kinds")) message.kinds.push_back(kind_in(catalog, row));
  for (const auto& [tenant, rows] : json.at("tenants").items()) {
    if (!sender.has_tenant(tenant)) forbid("tenant", tenant);
    require_of_sums(!tenant.empty() && tenant.find('/') == std::string::npos, "a tenant has a bad name");
    std::vector<TenantSums::Sum>& sums = message.tenants[tenant];
    for (const nlohmann::json& row : rows) sums.push_back(sum_in(row, message.kinds.size()));
  }
  return message;
} catch (const nlohmann::json::exception& error) {
  throw billing::BillingError("invalid", fmt::format("the sums cannot be read: {}", error.what()));
}

void add_new_usage(const billing::Catalog& catalog, std::string_view tenant, const UsageKind& kind,
                   const TenantSums::Sum& old, const TenantSums::Sum& sum, NewUsage& usage) {
  usage.commits += sum.commits - old.commits;
  usage.charged += static_cast<std::int64_t>(sum.charged - old.charged);
  const billing::Price* const price = kind.is_priced ? kind.pricing(catalog, tenant).price : nullptr;
  const bool is_free = kind.is_priced && price == nullptr;
  if (!is_free) usage.uses.push_back({price, sum.amount - old.amount});
}

std::uint64_t random_run() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

}  // namespace

IncomingSums::IncomingSums(bool has_restarted)
    : run_(random_run()), awaited_for_(has_restarted ? kSumsResentWithin : std::chrono::seconds()) {}

bool IncomingSums::are_awaited() {
  if (!awaited_since_) awaited_since_ = Clock::now();
  return Clock::now() - *awaited_since_ < awaited_for_;
}

void IncomingSums::take(const billing::Catalog& catalog, const config::Principal& principal,
                        const std::string& text,
                        const std::function<void(const std::string& tenant, const NewUsage&)>& on_usage) {
  SumsMessage message = read_sums(catalog, principal, text);
  if (message.has_more && are_awaited())
    awaited_for_ =
        std::min<Clock::duration>(Clock::now() - *awaited_since_ + kSumsResentWithin, kUsageAwaitedFor);
  // It was made just before a roll-up, whose facts have overtaken it.
  if (const auto billed = billed_from_.find(message.fact_log);
      billed != billed_from_.end() && billed->second == message.from)
    return;
  Sender& sender = senders_[message.fact_log];
  sender.heard_at = Clock::now();
  if (std::exchange(sender.from, message.from) != message.from) sender.sums = {};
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
    if (usage.commits != 0) on_usage(tenant, usage);
  }
}

void IncomingSums::on_facts(const billing::FactRecord& record) {
  for (const billing::Fact& fact : record.facts) {
    const std::optional<CommitFactId> id = CommitFactId::of(fact);
    if (!id) continue;
    billed_from_[id->fact_log] = id->from;
    const auto found = senders_.find(id->fact_log);
    if (found == senders_.end()) continue;
    Sender& sender = found->second;
    const auto tenant = sender.sums.by_tenant.find(record.tenant);
    if (id->from != sender.from || tenant == sender.sums.by_tenant.end()) continue;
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
  std::erase_if(senders_, [&](const auto& each) {
    const Sender& sender = each.second;
    const auto& by_tenant = sender.sums.by_tenant;
    if (Clock::now() - sender.heard_at < kSenderGoneAfter ||
        (!by_tenant.empty() &&
         complete_through(by_tenant.begin()->first) <= absl::FromUnixMillis(sender.last_ms)))
      return false;
    for (const auto& [tenant, sums] : by_tenant) {
      if (std::ranges::any_of(sums.places(), &TenantSums::Sum::commits)) tenants.push_back(tenant);
    }
    return true;
  });
  return tenants;
}

void IncomingSums::add_usage_of(const billing::Catalog& catalog, std::string_view tenant,
                                std::vector<billing::PendingUsage>& usage) const {
  for (const auto& [fact_log, sender] : senders_) sender.sums.add_usage_of(catalog, tenant, usage);
}

}  // namespace allot::metering
