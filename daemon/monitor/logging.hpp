#pragma once

#include <cstdint>
#include <string>

namespace allot::monitor {

enum class LogFormat : std::uint8_t { automatic, text, journal, json };

// Sends spdlog's default logger to standard error, from `level` ("info", "warning" or "error") up.
void start_logging(LogFormat format, const std::string& level);
// Why the daemon ends. A person at a terminal gets it as any program would say it.
void log_last_words(const std::string& message);

}  // namespace allot::monitor
