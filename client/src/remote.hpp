// The few things that only the daemon can do or knows.
#pragma once

#include <allot/allot.hpp>
#include <vector>

#include "shm/layout/slot.hpp"

namespace allot::detail {

Status status_named(std::string_view name);

// What the ledger says of a reservation.
struct RemoteOutcome {
  Status status;
  State state = State::held;
  std::int64_t expires_ms = 0;
  std::vector<std::uint64_t> held;
  std::vector<std::uint64_t> used;   // by its commit or its late charge; empty with neither
  std::vector<std::uint64_t> asked;  // the usage of the request, as amounts
  bool is_priced = false;
};

// With `late_commit`, an expired reservation whose quotas charge overruns is charged those amounts, once.
RemoteOutcome ask_outcome(const ConnectOptions& options, const shm::HoldId& id,
                          std::optional<std::span<const std::uint64_t>> late_commit) noexcept;

// The same for usage by name. It also charges a committed reservation for the meters that it did not reserve.
// While the reservation is held, `asked` is what to commit first.
RemoteOutcome ask_to_commit_usage(const ConnectOptions& options, const shm::HoldId& id,
                                  std::span<const Quantity> usage,
                                  std::span<const std::uint64_t> others) noexcept;

Result<Balance> ask_to_free(const ConnectOptions& options, std::string_view quota, std::uint64_t amount,
                            std::string_view key) noexcept;

}  // namespace allot::detail
