allot_library(allot_ledger_upkeep
  FOLDERS allot_ledger_log
  PACKAGES PkgConfig::zstd fmt::fmt)
