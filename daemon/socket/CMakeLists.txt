allot_library(allot_socket OPTIMIZE -O1
  FOLDERS allot_config allot_shm_layout
  PACKAGES Boost::headers fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog)
