allot_library(allot_monitor_sampling OPTIMIZE -O1
  FOLDERS allot_domains
  PACKAGES PkgConfig::systemd absl::flat_hash_map spdlog::spdlog)
