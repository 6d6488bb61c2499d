allot_library(allot_config_toml OPTIMIZE -O1
  FOLDERS allot_base_text
  PACKAGES absl::strings absl::time fmt::fmt tomlplusplus::tomlplusplus)
