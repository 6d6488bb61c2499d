allot_library(allot_metering_link OPTIMIZE -O2
  FOLDERS allot_admin allot_metering
  PACKAGES absl::strings fmt::fmt spdlog::spdlog)
