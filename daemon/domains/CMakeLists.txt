allot_library(allot_domains OPTIMIZE -O1
  FOLDERS allot_metering_link allot_ledger_upkeep
  PACKAGES fmt::fmt spdlog::spdlog)
