// Many small transactions of one step each, in few requests. Each call throws as `Etcd::run` does.
#pragma once

#include <span>

#include "daemon/etcd/etcd.hpp"

namespace allot::fleet {

// With `any`, several requests are under way at once.
enum class Order { given, any };

std::vector<StepResult> read_each(Cluster& cluster, std::chrono::milliseconds timeout,
                                  std::span<const Transaction> reads);

// Returns whether each one's conditions held. `common` is part of every request. If its conditions fail there
// is no result, though some of the writes may have been made.
std::optional<std::vector<bool>> write_each(Cluster& cluster, std::chrono::milliseconds timeout,
                                            std::span<const Transaction> writes, const Transaction& common,
                                            Order order);

}  // namespace allot::fleet
