#pragma once

// Every price that the log has recorded, so that the list can be had as it stood at any position.

#include <limits>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "billing/facts/record.hpp"
#include "billing/pricing/price.hpp"

namespace allot::billing {

inline constexpr Position kPresent = std::numeric_limits<Position>::max();

struct RecordedPrice {
  Position position = 0;
  Price price;
  bool withdrawn = false;  // it has left the config
};

std::string encode_price(const Price& price, bool withdrawn);

// What it returns is good until the next `add`.
class PriceHistory {
 public:
  // All that some owner's prices have ever told usage apart by.
  struct Distinctions {
    std::set<absl::Time> times;
    std::set<Dimensions::value_type> values;
  };

  // In the log's order.
  void add(Position position, std::string_view tenant, std::string_view note);

  // The tenant's own and the list's, each before those that it wins over.
  std::vector<const Price*> in_force(const std::string& meter, const std::string& tenant, Position at) const;
  // The tenant's own and the list's that had left the config, the last to leave first.
  std::vector<const RecordedPrice*> withdrawn(const std::string& meter, const std::string& tenant,
                                              Position at) const;
  // Where the tenant's own and the list's prices for these dimensions changed, the latest first.
  std::vector<Position> changes(const std::string& meter, const std::string& tenant,
                                const Dimensions& dimensions) const;
  // The tenant's own of that name and with no `where`, else the list's, else null.
  const RecordedPrice* find(const std::string& meter, const std::string& tenant, const std::string& version,
                            Position at) const;
  std::vector<const RecordedPrice*> latest() const;
  // The list's, if `tenant` is empty.
  const Distinctions& distinctions(const std::string& tenant) const;

 private:
  using Versions = std::map<std::pair<std::string, Dimensions>, std::vector<RecordedPrice>>;

  const Versions& versions_of(const std::string& meter, const std::string& tenant) const;

  std::map<std::string, std::map<std::string, Versions>> prices_;  // by meter and tenant
  std::map<std::string, Distinctions> distinctions_;               // by tenant
};

}  // namespace allot::billing
