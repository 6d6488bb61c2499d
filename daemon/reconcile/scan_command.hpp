#pragma once

#include <filesystem>
#include <stop_token>

#include "daemon/config/rules/scan.hpp"

namespace allot::reconcile {

// Runs `command` in `folder`, with no shell, and reads the table that it prints. Throws, naming the cause,
// unless it exits with 0. On a stop its whole process group is killed, and Stopped is thrown.
std::vector<config::ScanRow> run_scan_command(std::vector<std::string> command,
                                              const std::filesystem::path& folder,
                                              const std::stop_token& stop);

}  // namespace allot::reconcile
