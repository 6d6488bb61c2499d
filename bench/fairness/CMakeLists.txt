add_executable(allot_bench_fairness main.cpp sharing.cpp)
allot_export_headers(allot_bench_fairness PRIVATE)
target_compile_options(allot_bench_fairness PRIVATE -O1)
target_link_libraries(allot_bench_fairness PRIVATE allot_client allot_harness fmt::fmt Threads::Threads)
