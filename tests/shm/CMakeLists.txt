add_library(allot_short_way INTERFACE)
allot_export_headers(allot_short_way INTERFACE)

allot_test(shm_test SOURCES operations_test.cpp words_test.cpp LIBRARIES allot_shm)
