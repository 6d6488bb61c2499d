allot_library(allot_reconcile OPTIMIZE -O1
  FOLDERS allot_runtime
  PACKAGES absl::flat_hash_map fmt::fmt spdlog::spdlog)
