allot_library(allot_billing_invoice OPTIMIZE -O2
  FOLDERS allot_billing_store
  PACKAGES absl::strings fmt::fmt nlohmann_json::nlohmann_json)
