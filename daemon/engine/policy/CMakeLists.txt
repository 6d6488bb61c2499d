allot_library(allot_engine_policy
  FOLDERS allot_engine_recovery
  PACKAGES absl::btree absl::flat_hash_map spdlog::spdlog)
