allot_library(allot_fleet OPTIMIZE -O1
  FOLDERS allot_tenants allot_etcd
  PACKAGES fmt::fmt nlohmann_json::nlohmann_json PkgConfig::zstd spdlog::spdlog)
