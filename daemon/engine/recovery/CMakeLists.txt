allot_library(allot_engine_recovery
  FOLDERS allot_engine_tables
  PACKAGES absl::btree absl::flat_hash_map)
