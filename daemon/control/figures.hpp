// What an engine shows of itself, the same on the socket and to monitoring. An engine is read on its own
// thread.
#pragma once

#include "daemon/control/request.hpp"
#include "daemon/engine/engine.hpp"

namespace allot::server {

// The engine's members of `status`.
Json vitals_of(engine::Engine& engine);
// As `list` gives it.
Json quota_row(const engine::Engine& engine, std::uint32_t quota);

bool is_shown(const engine::Engine& engine, std::uint32_t quota);
// A lent rate is served as a capacity, but shown as a rate.
config::Kind kind_shown(const config::Rule& rule);
// Whether `name` is `prefix` or lies under it. An empty prefix has everything, and "a/" has all under "a".
bool is_listed_under(std::string_view name, std::string_view prefix);

}  // namespace allot::server
