allot_library(allot_billing_facts OPTIMIZE -O2
  FOLDERS allot_base_text allot_ledger_crypto
  PACKAGES Boost::headers PkgConfig::simdjson absl::strings absl::time fmt::fmt)
