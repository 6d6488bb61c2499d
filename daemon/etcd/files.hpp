// The small files of a fleet's member. Failures throw, naming the path.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace allot::fleet {

inline constexpr std::size_t kMaxSmallFileBytes = 1 << 20;

std::optional<std::string> read_if_present(const std::filesystem::path& path,
                                           std::size_t most_bytes = kMaxSmallFileBytes);
// Without its line ending. It is read at each use, so that it can be changed under a running daemon.
std::string read_secret(const std::filesystem::path& path);
// Whole or not at all, and durably.
void replace_file(const std::filesystem::path& path, std::string_view content);

}  // namespace allot::fleet
