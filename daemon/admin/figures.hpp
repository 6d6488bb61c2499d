// What an engine shows of itself, the same on the socket and to monitoring. An engine is read on its own
// thread.
#pragma once

#include "daemon/engine/engine.hpp"
#include "daemon/socket/request.hpp"

namespace allot::server {

// The engine's members of `status`.
Json vitals_of(engine::Engine& engine);
// As `list` gives it.
Json quota_row(const engine::Engine& engine, std::uint32_t quota);

// The refusals by the quota of that name over the last `span_ms`, oldest first: `quota`, `minute`, `reason`
// and `count`.
Json refusal_rows(engine::Engine& engine, const std::string& name, std::uint64_t span_ms);
inline constexpr std::uint64_t kDefaultRefusalSpanMs = std::uint64_t{24} * 3600 * 1000;

bool is_shown(const engine::Engine& engine, std::uint32_t quota);
// A lent rate is served as a capacity, but shown as a rate.
config::QuotaKind kind_shown(const config::Rule& rule);
// Whether `name` is `prefix` or lies under it. An empty prefix has everything, and "a/" has all under "a".
bool is_listed_under(std::string_view name, std::string_view prefix);

}  // namespace allot::server
