// The library's results as JSON, the same on the command line and over HTTP.
#pragma once

#include "client/cli/context.hpp"

namespace allot::cli {

Json hold_fields(const Hold& hold);
Json grant_fields(const Hold& hold);
Json balance_fields(const Balance& balance);
Json usage_fields(const std::string& quota, const Usage& usage);

// "ID held until TIME", from `hold_fields`.
std::string hold_line(const Json& fields);
// Throws Failure unless the commit, release or extend succeeded.
void check_change(Json fields, Outcome outcome);

}  // namespace allot::cli
