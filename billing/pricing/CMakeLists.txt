allot_library(allot_billing_pricing OPTIMIZE -O2
  FOLDERS allot_billing_facts allot_ledger_quota
  PACKAGES absl::strings absl::time fmt::fmt nlohmann_json::nlohmann_json)
