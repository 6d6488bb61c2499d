allot_library(allot_tenants OPTIMIZE -O1
  FOLDERS allot_domains
  PACKAGES allot_name absl::strings fmt::fmt spdlog::spdlog)
