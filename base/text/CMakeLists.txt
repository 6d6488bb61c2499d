allot_library(allot_base_text
  PACKAGES Boost::headers absl::strings absl::time fmt::fmt)
