allot_library(allot_runtime
  FOLDERS allot_clock allot_engine
  PACKAGES Boost::headers fmt::fmt spdlog::spdlog)
