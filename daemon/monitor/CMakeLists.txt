add_subdirectory(sampling)

allot_library(allot_monitor OPTIMIZE -O1
  FOLDERS allot_monitor_sampling allot_tenants
  PACKAGES PkgConfig::prometheus PkgConfig::systemd absl::strings fmt::fmt nlohmann_json::nlohmann_json
    spdlog::spdlog)
target_compile_definitions(allot_monitor PRIVATE ALLOT_VERSION="${PROJECT_VERSION}")
install(FILES alerts.yml dashboard.json DESTINATION ${CMAKE_INSTALL_DATADIR}/allot)
