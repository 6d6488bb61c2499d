// Reads what the commands declared, so that the man page and the shell's completion cannot fall behind them.
#pragma once

#include <CLI/App.hpp>

namespace allot::cli {

// Without the hidden ones.
std::vector<CLI::App*> listed_commands(CLI::App& app);
std::vector<CLI::Option*> listed_options(CLI::App& app);

std::vector<std::string> flags_of(const CLI::Option& option);
bool takes_value(const CLI::Option& option);
// Empty if any value will do.
std::vector<std::string> choices_of(const CLI::Option& option);
// "FILE", or "hour|day|month".
std::string value_name_of(const CLI::Option& option);

}  // namespace allot::cli
