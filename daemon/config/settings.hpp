// The sections that are only a few values each. Paths are absolute.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "daemon/config/rules/domains.hpp"
#include "ledger/disk/disk.hpp"

namespace allot::config {

struct TemplateSettings {
  std::chrono::milliseconds evict_after = std::chrono::minutes(10);
  bool operator==(const TemplateSettings&) const = default;
};

struct LedgerSettings {
  log::IoChoice io = log::IoChoice::automatic;
  std::chrono::milliseconds sync_interval{50};
  std::uint64_t file_bytes = 32 << 20;
  std::optional<std::chrono::milliseconds> keep_for;  // with neither of these, files stay forever
  std::optional<std::uint64_t> keep_bytes;
  std::optional<std::filesystem::path> archive;
  bool compress = true;
  bool operator==(const LedgerSettings&) const = default;
};

// Who has access besides root and the daemon's own user.
struct AccessSettings {
  std::vector<uid_t> users;
  std::vector<gid_t> groups;
  std::vector<uid_t> admins;
  bool operator==(const AccessSettings&) const = default;
};

// Exactly one of `file` and `command` is not empty.
struct ReconcileJob {
  std::chrono::milliseconds every{};
  std::filesystem::path file;
  std::vector<std::string> command;
  bool apply = false;
  std::optional<std::uint64_t> alert_above;
  std::string place;   // "allot.toml:12"
  std::string domain;  // empty for the host's own quotas
  bool operator==(const ReconcileJob&) const = default;
};

struct MonitorSettings {
  std::uint32_t max_quotas = 500;  // that have series of their own, in each domain
  std::chrono::milliseconds sample_every = std::chrono::seconds(10);
};

}  // namespace allot::config
