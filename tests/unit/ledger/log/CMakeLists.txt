add_library(allot_crashable_disk STATIC crashable_disk.cpp)
allot_export_headers(allot_crashable_disk PUBLIC)
target_link_libraries(allot_crashable_disk PUBLIC allot_ledger_upkeep)

allot_test(log_test
  SOURCES fault_test.cpp reader_test.cpp real_disk_test.cpp recover_test.cpp upkeep_test.cpp writer_test.cpp
  LIBRARIES allot_crashable_disk Threads::Threads)
