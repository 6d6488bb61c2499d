allot_library(allot_ledger_quota
  FOLDERS allot_ledger_crypto allot_ledger_log
  PACKAGES Boost::headers absl::btree absl::flat_hash_map absl::inlined_vector fmt::fmt)
