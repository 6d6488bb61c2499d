allot_library(allot_engine_state
  FOLDERS allot_lending allot_shm_ops
  PACKAGES absl::btree absl::flat_hash_map fmt::fmt)
