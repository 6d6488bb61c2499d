pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)

add_library(allot_monitor STATIC census.cpp chart.cpp disk_forecast.cpp history.cpp logging.cpp metrics.cpp module.cpp observer.cpp
  page.cpp pulse.cpp reading.cpp watchlist.cpp)
allot_export_headers(allot_monitor PUBLIC)
target_compile_options(allot_monitor PRIVATE $<$<CONFIG:Release>:-O1>)  # off the hot path
target_compile_definitions(allot_monitor PRIVATE ALLOT_VERSION="${PROJECT_VERSION}")
target_link_libraries(allot_monitor
  PUBLIC allot_server
  PRIVATE absl::strings PkgConfig::prometheus PkgConfig::systemd spdlog::spdlog)
install(FILES alerts.yml dashboard.json DESTINATION ${CMAKE_INSTALL_DATADIR}/allot)
