add_library(allot_metering STATIC
  access_log.cpp backlog.cpp batch.cpp batch_parser.cpp books.cpp ingest.cpp month_end.cpp operations.cpp review.cpp
  right_of_way.cpp roll_up.cpp routes.cpp service.cpp status.cpp worker.cpp)
set_target_properties(allot_metering PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
# The work for each event is in allot_billing, and JSON is slow to optimise.
target_compile_options(allot_metering PRIVATE $<$<CONFIG:Release>:-O1>)
allot_export_headers(allot_metering PUBLIC)
target_link_libraries(allot_metering
  PUBLIC allot_billing allot_config allot_http
  PRIVATE allot_clock absl::strings fmt::fmt spdlog::spdlog Threads::Threads)
