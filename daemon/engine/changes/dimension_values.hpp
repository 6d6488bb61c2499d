// Dimensions are users' text, and each new value costs a price record and rows of usage. This bounds the
// values that one tenant brings, so that it can neither take all of those records nor slow others' billing.
#pragma once

#include "daemon/engine/state/context.hpp"

namespace allot::engine {

inline constexpr std::size_t kMostListedPrices = 65'536;

class DimensionValues {
 public:
  explicit DimensionValues(const Context& context) : context_(context) {}

  // Whether that price record has no dimensions, or just those that some price names. The config bounds
  // these.
  [[nodiscard]] bool is_in_config(std::string_view name) const;
  // Counts the record against the budget's tenant. False if that has had its share.
  bool admit(std::uint32_t budget, std::string_view name);

 private:
  void forget_closed();

  const Context& context_;
  // By tenant, the digests of the records that it has asked for today, or earlier if they are still open.
  absl::flat_hash_map<std::string, absl::flat_hash_set<std::pair<std::uint64_t, std::uint64_t>>> names_;
  std::int64_t day_ = 0;
};

}  // namespace allot::engine
