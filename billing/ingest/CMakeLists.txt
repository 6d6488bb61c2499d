allot_library(allot_billing_ingest OPTIMIZE -O2
  FOLDERS allot_billing_store
  PACKAGES fmt::fmt nlohmann_json::nlohmann_json)
