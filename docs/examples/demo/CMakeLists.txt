# The worker that demo.sh runs. It is built with Allot, whose reader of tables it borrows, and is not installed.
add_executable(allot_demo worker.cpp)
target_link_libraries(allot_demo PRIVATE allot_client allot_base_table)
