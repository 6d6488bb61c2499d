// The library's results as JSON, the same on the command line and over HTTP.
#pragma once

#include "cli/common/arguments.hpp"
#include "cli/common/context.hpp"

namespace allot::cli {

Json hold_fields(const Hold& hold);
Json change_fields(const Hold& hold, Outcome outcome);
Json grant_fields(const Hold& hold);
Json balance_fields(const Balance& balance);
Json usage_fields(const std::string& quota, const Usage& usage);

// "ID held until TIME", from `hold_fields`.
std::string hold_line(const Json& fields);
// Throws Failure unless the commit, release or extend succeeded.
void check_change(Json fields, Outcome outcome);
// Both throw Failure for a refusal.
Balance consume_units(const Client& client, const CallArguments& call, const ReserveOptions& options,
                      int money_places);
Balance free_units(const Client& client, const CallArguments& call, const ReserveOptions& options,
                   int money_places);
// Throws `unavailable` unless all that the client did is on disk.
void make_durable(const Client& client);
// Throws Failure, with the level that refused, what it has left, and when to retry.
[[noreturn]] void throw_refusal(const Refusal& refusal, std::string_view asked_quota, int money_places = 0);

}  // namespace allot::cli
