allot_library(allot_http OPTIMIZE -O2
  FOLDERS allot_config
  PACKAGES Boost::headers OpenSSL::SSL absl::strings absl::time fmt::fmt)
