add_subdirectory(rules)
add_subdirectory(toml)

allot_library(allot_config OPTIMIZE -O1
  FOLDERS allot_config_rules
  PACKAGES absl::strings absl::time fmt::fmt)
