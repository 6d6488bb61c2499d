// Dimensions are users' text, and each new value costs a price record and rows of usage. This bounds the
// values that one tenant brings, so that it can neither take all of those records nor slow others' billing.
#pragma once

#include "daemon/engine/state/context.hpp"

namespace allot::engine {

inline constexpr std::size_t kMostListedPrices = 65'536;

class DimensionValues {
 public:
  explicit DimensionValues(Context& context) : context_(context) {}

  // Whether that price record has no dimensions, or just those that some price names. The config bounds
  // these.
  [[nodiscard]] bool is_in_config(std::string_view name) const;
  // Whether the budget's tenant has asked for that record before, or has not had its share.
  bool has_room(std::uint32_t budget, std::string_view name);
  void on_opened(std::uint32_t budget, std::uint32_t record);
  void on_evicted(std::uint32_t record);

 private:
  using Name = std::pair<std::uint64_t, std::uint64_t>;  // its digest

  [[nodiscard]] Name digest_of(std::string_view name) const;
  [[nodiscard]] std::optional<std::string> tenant_of(std::uint32_t budget) const;
  void follow_day();

  Context& context_;
  // By tenant, the records that it has opened today, or earlier if they are still open. The ledger has who
  // opened each of those that are open.
  absl::flat_hash_map<std::string, absl::flat_hash_set<Name>> names_;
  std::int64_t day_ = 0;
};

}  // namespace allot::engine
