#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "ledger/billing/catalog.hpp"
#include "ledger/billing/projection.hpp"

namespace allot::billing {

// Puts each price in the log before any fact can name it, so that no invoice depends on a config file.
class PriceRecorder {
 public:
  // The projection must have caught up.
  explicit PriceRecorder(Projection& projection);

  // Returns the names of the versions whose terms have changed. Throws AppendFailed.
  std::vector<std::string> record(const Catalog& catalog, absl::Time now);

 private:
  using Key = std::tuple<std::string, std::string, std::string>;  // tenant, meter, version

  Journal& journal_;
  std::map<Key, std::string> terms_;
};

}  // namespace allot::billing
