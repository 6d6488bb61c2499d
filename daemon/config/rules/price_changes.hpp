#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>

namespace allot::config {

// When prices and contracts changed, by the wall clock of the host that sets them. Each change has a later
// time than the last, whatever that clock does, so the times also tell the changes apart.
struct PriceChanges {
  std::int64_t last_ms = 0;
  // By tenant, with the empty name for all: the last change that may have left it less to spend.
  std::map<std::string, std::int64_t, std::less<>> repriced_ms;

  [[nodiscard]] std::int64_t last_repricing_ms(std::string_view tenant) const {
    const auto of = [&](std::string_view name) {
      const auto found = repriced_ms.find(name);
      return found == repriced_ms.end() ? 0 : found->second;
    };
    return std::max(of(""), of(tenant));
  }
  bool operator==(const PriceChanges&) const = default;
};

}  // namespace allot::config
