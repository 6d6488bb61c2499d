allot_library(allot_etcd OPTIMIZE -O1
  FOLDERS allot_clock allot_http allot_socket
  PACKAGES absl::strings fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog)
