allot_library(allot_clock
  FOLDERS allot_base_text
  PACKAGES absl::time spdlog::spdlog)
