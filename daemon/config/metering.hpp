// [billing], [[meter]], [[price]], [[contract]] and [[credit]].
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace allot::billing {
struct Catalog;
}

namespace allot::config {

class MeteredRules;

struct MeteringSettings {
  std::shared_ptr<const billing::Catalog> catalog;  // null if there is no meter
  std::vector<std::string> quotas;                  // the meters', each with a part "{tenant}"
  std::shared_ptr<const MeteredRules> rules;        // null if there are none of those
  std::optional<std::chrono::milliseconds> close_every;
  std::chrono::milliseconds roll_up_every = std::chrono::minutes(20);
  std::chrono::milliseconds max_quota_lag = std::chrono::seconds(30);
  std::uint64_t tenant_queue_bytes = 16 << 20;
  std::uint64_t total_queue_bytes = 64 << 20;
};

}  // namespace allot::config
