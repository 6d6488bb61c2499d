allot_library(allot_billing_store OPTIMIZE -O2
  FOLDERS allot_billing_pricing allot_ledger_log
  PACKAGES PkgConfig::sqlcipher PkgConfig::xxhash absl::node_hash_map absl::strings fmt::fmt nlohmann_json::nlohmann_json)
