allot_library(allot_ledger_search
  FOLDERS allot_ledger_quota
  PACKAGES absl::flat_hash_map fmt::fmt)
