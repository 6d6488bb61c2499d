allot_library(allot_gateway OPTIMIZE -O1
  FOLDERS allot_domains
  PACKAGES allot_name fmt::fmt spdlog::spdlog)
