#include "billing/pricing/price_history.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace allot::billing {
namespace {

const RecordedPrice* last_before(const std::vector<RecordedPrice>& records, Position at) {
  const auto later = std::ranges::lower_bound(records, at, {}, &RecordedPrice::position);
  return later == records.begin() ? nullptr : &*std::prev(later);
}

// A config may name a year that nanoseconds cannot hold.
nlohmann::json time_as_numbers(absl::Time time) {
  const std::int64_t seconds = absl::ToUnixSeconds(time);
  return {seconds, absl::ToInt64Nanoseconds(time - absl::FromUnixSeconds(seconds))};
}

absl::Time time_of_numbers(const nlohmann::json& numbers) {
  return absl::FromUnixSeconds(numbers.at(0).get<std::int64_t>()) +
         absl::Nanoseconds(numbers.at(1).get<std::int64_t>());
}

}  // namespace

std::string encode_price(const Price& price, bool withdrawn) {
  nlohmann::json note;
  note["meter"] = price.meter;
  note["version"] = price.version;
  note["terms"] = terms_of(price);
  if (price.from != absl::InfinitePast()) note["from"] = time_as_numbers(price.from);
  if (price.until != absl::InfiniteFuture()) note["until"] = time_as_numbers(price.until);
  if (!price.where.empty()) note["where"] = price.where;
  if (withdrawn) note["withdrawn"] = true;
  return encode_note(RecordKind::price, price.tenant, note.dump());
}

void PriceHistory::add(Position position, std::string_view tenant, std::string_view note) {
  const auto fields = nlohmann::json::parse(note);
  Price price = price_with(fields.at("terms"));
  price.meter = fields.at("meter");
  price.version = fields.at("version");
  price.tenant = tenant;
  if (fields.contains("from")) price.from = time_of_numbers(fields["from"]);
  if (fields.contains("until")) price.until = time_of_numbers(fields["until"]);
  price.where = fields.value("where", Dimensions());
  distinctions_[price.tenant].times.insert({price.from, price.until});
  distinctions_[price.tenant].values.insert(price.where.begin(), price.where.end());
  auto& records = prices_[price.meter][price.tenant][{price.version, price.where}];
  records.push_back({position, std::move(price), fields.contains("withdrawn")});
}

const PriceHistory::Versions& PriceHistory::versions_of(const std::string& meter,
                                                        const std::string& tenant) const {
  static const Versions none;
  const auto tenants = prices_.find(meter);
  if (tenants == prices_.end()) return none;
  const auto versions = tenants->second.find(tenant);
  return versions == tenants->second.end() ? none : versions->second;
}

std::vector<const Price*> PriceHistory::in_force(const std::string& meter, const std::string& tenant,
                                                 Position at) const {
  std::vector<const Price*> found;
  for (const std::string& owner : {tenant, std::string()}) {
    for (const auto& [version, records] : versions_of(meter, owner)) {
      const RecordedPrice* record = last_before(records, at);
      if (record && !record->withdrawn) found.push_back(&record->price);
    }
  }
  std::ranges::sort(found, [](const Price* left, const Price* right) { return left->wins_over(*right); });
  return found;
}

std::vector<const RecordedPrice*> PriceHistory::withdrawn(const std::string& meter, const std::string& tenant,
                                                          Position at) const {
  std::vector<const RecordedPrice*> found;
  for (const std::string& owner : {tenant, std::string()}) {
    for (const auto& [version, records] : versions_of(meter, owner)) {
      const RecordedPrice* record = last_before(records, at);
      if (record && record->withdrawn && !version.first.empty()) found.push_back(record);
    }
  }
  std::ranges::sort(found, std::greater(), &RecordedPrice::position);
  return found;
}

std::vector<Position> PriceHistory::changes(const std::string& meter, const std::string& tenant,
                                            const Dimensions& dimensions) const {
  std::vector<Position> found;
  for (const std::string& owner : {tenant, std::string()}) {
    for (const auto& [version, records] : versions_of(meter, owner)) {
      if (records.front().price.matches(dimensions))
        std::ranges::transform(records, std::back_inserter(found), &RecordedPrice::position);
    }
  }
  std::ranges::sort(found, std::greater());
  return found;
}

const RecordedPrice* PriceHistory::find(const std::string& meter, const std::string& tenant,
                                        const std::string& version, Position at) const {
  for (const std::string& owner : {tenant, std::string()}) {
    const Versions& versions = versions_of(meter, owner);
    const auto records = versions.find({version, {}});
    if (records == versions.end()) continue;
    if (const RecordedPrice* record = last_before(records->second, at)) return record;
  }
  return nullptr;
}

std::vector<const RecordedPrice*> PriceHistory::latest() const {
  std::vector<const RecordedPrice*> found;
  for (const auto& [meter, tenants] : prices_) {
    for (const auto& [tenant, versions] : tenants) {
      for (const auto& [version, records] : versions) found.push_back(&records.back());
    }
  }
  return found;
}

const PriceHistory::Distinctions& PriceHistory::distinctions(const std::string& tenant) const {
  static const Distinctions none;
  const auto found = distinctions_.find(tenant);
  return found == distinctions_.end() ? none : found->second;
}

}  // namespace allot::billing
