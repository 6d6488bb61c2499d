// The daemon, put together.
#pragma once

#include <filesystem>

#include "daemon/config/config.hpp"

namespace allot::server {

struct Places {
  std::filesystem::path config;
  std::filesystem::path data_dir;
  std::filesystem::path socket;
};

// Runs until a signal stops it. Returns false if it failed on the way, and throws if it cannot start.
bool serve(const Places& places, config::Config config);

}  // namespace allot::server
