allot_library(allot_engine_allowance
  FOLDERS allot_engine_policy
  PACKAGES spdlog::spdlog)
