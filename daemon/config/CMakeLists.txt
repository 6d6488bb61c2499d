allot_library(allot_config OPTIMIZE -O1
  FOLDERS allot_base_table allot_billing_pricing
  PACKAGES absl::strings absl::time fmt::fmt tomlplusplus::tomlplusplus)
