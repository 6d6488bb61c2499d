allot_library(allot_gateway OPTIMIZE -O2
  FOLDERS allot_domains allot_orders
  PACKAGES allot_name fmt::fmt spdlog::spdlog)
