#include "daemon/metering/summing.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "billing/pricing/price_name.hpp"
#include "daemon/config/rules/name.hpp"

namespace allot::metering {
namespace {

// No two meters have one quota, so a renamed one is known by it. The commits of one that has gone become dead
// letters.
const billing::Meter* successor(const billing::Catalog& catalog, const std::string& name,
                                const std::string& quota) {
  for (const auto& [other, meter] : catalog.meters) {
    if (meter.quota == quota) return &meter;
  }
  return catalog.meter(name);
}

// In the name of a budget that has been renamed since: the last part that names a tenant, or else the last.
std::string_view likely_tenant(const billing::Catalog& catalog, std::string_view quota) {
  const std::vector<std::string_view> parts = config::name_parts(quota);
  const auto known =
      std::find_if(parts.rbegin(), parts.rend(), [&](auto part) { return catalog.tenant(part) != nullptr; });
  return known != parts.rend() ? *known : parts.back();
}

TenantSums::Sum sum_of(const UsageKind& kind, std::int64_t time_ms, std::uint64_t commits,
                       std::uint64_t amount, std::uint64_t cost) {
  const auto before_ms = static_cast<std::uint32_t>(kind.until_ms - time_ms);
  return {kind.number, static_cast<std::uint32_t>(commits), before_ms, before_ms, amount, cost};
}

class Summing {
 public:
  Summing(const billing::Catalog& catalog, const SumsToRead& range, PendingSums& sums,
          const OnUsage& on_usage)
      : catalog_(catalog), range_(range), sums_(sums), on_usage_(on_usage) {
    for (const auto& [name, quota] : range.quotas) {
      if (name.empty()) {
        budget_ = quota;
        continue;
      }
      const billing::Meter* const meter = successor(catalog, name, quota);
      metered_.push_back(
          {quota, {.name = name, .type = meter != nullptr ? meter->name : name, .meter = meter}});
    }
  }

  void read(QuotaLink& link) {
    CommitReader reader{std::bind_front(&Summing::add_metered, this),
                        std::bind_front(&Summing::add_priced, this), [this](std::uint32_t record) {
                          if (record < records_.size()) records_[record] = {};
                        }};
    if (!metered_.empty()) reader.is_same_meter = std::bind_front(&Summing::is_same_meter, this);
    link.read_commits(range_.from, range_.to, reader);
    for (const auto& [key, amount] : untold_)
      on_usage_(key.first->first, key.second->pricing(catalog_, key.first->first).price, amount);
  }

 private:
  using Tenant = decltype(PendingSums::by_tenant)::value_type;

  // What a record's name has been found to stand for.
  struct Record {
    Tenant* tenant = nullptr;         // of a budget
    const UsageKind* kind = nullptr;  // of a price: its last commit's, which was at `from_ms`
    std::int64_t from_ms = 0;
    bool is_flat = false;  // a price that is flat in the list, or a tenant with no prices of its own
    bool is_told = false;
  };
  struct Metered {
    std::string_view quota;
    UsageKind kind;
  };

  const UsageKind* kind_at(UsageKind& kind, std::int64_t time_ms) {
    using billing::kQuarterHourMs;
    const absl::Time change = catalog_.next_price_change(absl::FromUnixMillis(time_ms));
    kind.until_ms = std::min((time_ms / kQuarterHourMs + 1) * kQuarterHourMs,
                             std::max(absl::ToUnixMillis(change), time_ms + 1));
    return &sums_.kind_like(catalog_, kind);
  }

  UsageKind& kind_of_price(std::string_view price) {
    price = price.substr(0, price.find("//"));
    if (const auto known = prices_.find(price); known != prices_.end()) return known->second;
    const billing::PriceName parts = billing::PriceName::parse(price).value_or(billing::PriceName());
    const std::string json = billing::dimensions_json(parts.dimensions);
    return prices_[std::string(price)] = {
               parts.meter + '?' + json,    0,   parts.meter, parts.dimensions, json,
               catalog_.meter(parts.meter), true};
  }

  bool is_same_meter(std::string_view quota, std::string_view price) {
    const billing::Meter* const meter = kind_of_price(price).meter;
    return meter != nullptr && billing::tenant_in(meter->quota, quota);
  }

  Tenant& tenant_named(std::string_view name) {
    return *sums_.by_tenant.try_emplace(std::string(name)).first;
  }

  [[nodiscard]] bool is_billed(std::string_view tenant, const UsageKind& kind, std::int64_t time_ms) const {
    if (range_.billed.empty()) return false;
    const auto found = range_.billed.find({std::string(tenant), kind.name});
    return found != range_.billed.end() && std::ranges::any_of(found->second, [&](const auto& span) {
             return span.first <= time_ms && time_ms <= span.second;
           });
  }

  bool add_metered(const Commit& commit) {
    std::uint64_t cost = commit.cost;
    bool is_taken = false;
    for (Metered& metered : metered_) {
      const auto tenant = billing::tenant_in(metered.quota, commit.quota);
      const auto is_its_price = [&](std::string_view price) {
        return kind_of_price(price).meter == metered.kind.meter;
      };
      if (!tenant || commit.amount == 0 || std::ranges::any_of(commit.prices, is_its_price)) continue;
      is_taken = true;
      const UsageKind* const kind = kind_at(metered.kind, commit.time_ms);
      const TenantSums::Sum sum =
          sum_of(*kind, commit.time_ms, commit.count, commit.amount, std::exchange(cost, 0));
      if (is_billed(*tenant, *kind, commit.time_ms)) continue;
      tenant_named(*tenant).second.add(sum);
      on_usage_(*tenant, nullptr, commit.amount);
    }
    return is_taken;
  }

  void learn_budget(Record& record, std::string_view quota) {
    const std::optional<std::string_view> named = billing::tenant_in(budget_, quota);
    const std::string_view name = named ? *named : likely_tenant(catalog_, quota);
    record.tenant = &tenant_named(name);
    record.is_flat = std::ranges::none_of(
        catalog_.meters, [&](const auto& meter) { return meter.second.prices.contains(name); });
  }

  void learn_price(Record& record, std::string_view price, std::int64_t time_ms) {
    record.kind = kind_at(kind_of_price(price), record.from_ms = time_ms);
    record.is_flat = record.kind->listed.price != nullptr && record.kind->listed.price->is_flat();
  }

  // Most sums are out of the cache. Each pass asks for what the next one reads, so that the misses overlap.
  void add_priced(std::span<const PricedUse> uses, std::span<const std::string> names) {
    if (records_.size() < names.size()) records_.resize(names.size());
    for (const PricedUse& use : uses) {
      Record& budget = records_[use.budget];
      if (budget.tenant == nullptr) learn_budget(budget, names[use.budget]);
      __builtin_prefetch(&budget.tenant->second);
    }
    kinds_.clear();
    for (const PricedUse& use : uses) {
      Record& budget = records_[use.budget];
      Record& price = records_[use.price];
      if (price.kind == nullptr || use.time_ms < price.from_ms || use.time_ms >= price.kind->until_ms)
        learn_price(price, names[use.price], use.time_ms);
      kinds_.push_back(is_billed(budget.tenant->first, *price.kind, use.time_ms) ? nullptr : price.kind);
      if (kinds_.back() == nullptr) continue;
      budget.tenant->second.prefetch(price.kind->number);
      if (budget.is_flat && price.is_flat && std::exchange(budget.is_told, true)) continue;
      std::uint64_t& untold = untold_[{budget.tenant, price.kind}];
      untold = std::min<std::uint64_t>(untold + use.amount, INT64_MAX / 2);
    }
    for (const UsageKind* const* kind = kinds_.data(); const PricedUse& use : uses) {
      if (*kind++ == nullptr) continue;
      records_[use.budget].tenant->second.add(sum_of(*kind[-1], use.time_ms, 1, use.amount, use.cost));
    }
  }

  const billing::Catalog& catalog_;
  const SumsToRead& range_;
  PendingSums& sums_;
  const OnUsage& on_usage_;
  std::string_view budget_;
  std::vector<Metered> metered_;
  std::map<std::string, UsageKind, std::less<>> prices_;
  std::vector<Record> records_;
  std::vector<const UsageKind*> kinds_;  // of a batch's uses; null for one that is billed
  absl::flat_hash_map<std::pair<const Tenant*, const UsageKind*>, std::uint64_t> untold_;
};

}  // namespace

void sum_commits(QuotaLink& link, const billing::Catalog& catalog, const SumsToRead& range, PendingSums& into,
                 const OnUsage& on_usage) {
  Summing(catalog, range, into, on_usage).read(link);
}

}  // namespace allot::metering
