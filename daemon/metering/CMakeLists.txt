add_subdirectory(queue)

allot_library(allot_metering OPTIMIZE -O1
  FOLDERS allot_billing_ingest allot_billing_invoice allot_http allot_metering_queue
  PACKAGES absl::strings absl::time fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog)
# Every priced commit goes through these.
set_source_files_properties(pending_sums.cpp summing.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
