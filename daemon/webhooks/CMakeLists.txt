allot_library(allot_webhooks OPTIMIZE -O1
  FOLDERS allot_tenants
  PACKAGES absl::strings fmt::fmt spdlog::spdlog)
