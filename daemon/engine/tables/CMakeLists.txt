allot_library(allot_engine_tables
  FOLDERS allot_engine_state allot_ledger_search
  PACKAGES fmt::fmt spdlog::spdlog)
