#pragma once

#include <map>
#include <string>
#include <vector>

#include "billing/pricing/catalog.hpp"
#include "billing/store/projection.hpp"

namespace allot::billing {

// Puts each price in the log before any fact can name it, so that no invoice depends on a config file.
//
// A fact names its price by meter and version alone. So a version's terms may be edited while it stays in the
// catalog, but once it has left, its name can come back only with the terms that it left with.
class PriceRecorder {
 public:
  // The projection must have caught up.
  explicit PriceRecorder(Projection& projection);

  // Returns the names of the versions whose terms were edited. Throws AppendFailed, or, with nothing stored,
  // BillingError. A name may come back with other terms if `is_checked`, as another host's prices are.
  std::vector<std::string> record(const Catalog& catalog, absl::Time now, bool is_checked = false);

 private:
  struct Key {
    std::string meter;
    std::string version;
    std::string tenant;  // empty: the list price
    Dimensions where;

    auto operator<=>(const Key&) const = default;
  };
  struct State {
    std::string terms;
    absl::Time from = absl::InfinitePast();
    bool withdrawn = false;
    absl::Time until = absl::InfiniteFuture();

    bool operator==(const State&) const = default;
  };
  using States = std::map<Key, State>;

  States states_under(const Catalog& catalog) const;
  void check_names(const States& states) const;

  FactLog& fact_log_;
  States recorded_;
  bool in_doubt_ = false;  // an append failed, so the log may have more than `recorded_`
};

}  // namespace allot::billing
