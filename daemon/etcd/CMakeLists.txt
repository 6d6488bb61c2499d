allot_library(allot_etcd OPTIMIZE -O1
  FOLDERS allot_socket
  PACKAGES OpenSSL::SSL PkgConfig::httplib absl::strings fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog)
