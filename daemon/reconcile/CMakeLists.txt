add_library(allot_reconcile STATIC baseline.cpp comparison.cpp jobs.cpp reconciler.cpp scan_command.cpp)
allot_export_headers(allot_reconcile PUBLIC)
target_compile_options(allot_reconcile PRIVATE -O1)
target_link_libraries(allot_reconcile PUBLIC allot_core PRIVATE spdlog::spdlog)
