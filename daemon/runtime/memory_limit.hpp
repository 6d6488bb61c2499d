#pragma once

#include <cstdint>
#include <filesystem>

namespace allot::core {

// The host's memory, or less where a control group of this process has a limit. `root` is where `proc` and
// `sys` are.
std::uint64_t usable_memory(const std::filesystem::path& root = "/");

// A quarter of that, and no more than the size of the file system at `directory`.
std::uint64_t default_max_memory(const std::filesystem::path& directory);

}  // namespace allot::core
