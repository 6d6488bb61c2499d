find_package(nlohmann_json REQUIRED)

add_library(allot_server STATIC
  descriptors.cpp desk.cpp request.cpp server.cpp session.cpp
  change_routes.cpp engine_tasks.cpp explain_route.cpp fate_route.cpp figures.cpp handover_route.cpp
  reconciliation.cpp report_routes.cpp commit_sums.cpp core_link.cpp metering_module.cpp usage_charges.cpp)
set_target_properties(allot_server PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
allot_export_headers(allot_server PUBLIC)
target_compile_options(allot_server PRIVATE -O1)  # off the hot path, and Asio and JSON are slow to optimise
target_link_libraries(allot_server
  PUBLIC allot_core allot_metering allot_reconcile allot_text nlohmann_json::nlohmann_json
  PRIVATE absl::strings spdlog::spdlog)
