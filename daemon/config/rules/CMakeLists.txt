allot_library(allot_config_rules OPTIMIZE -O1
  FOLDERS allot_base_table allot_billing_pricing allot_config_toml
  PACKAGES absl::strings absl::time fmt::fmt PkgConfig::xxhash)
