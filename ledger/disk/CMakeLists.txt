allot_library(allot_ledger_disk
  PACKAGES Boost::headers PkgConfig::uring fmt::fmt)
