allot_library(allot_ledger_log
  FOLDERS allot_ledger_disk
  PACKAGES PkgConfig::xxhash PkgConfig::zstd fmt::fmt)
