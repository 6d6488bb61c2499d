file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(allot ${sources})
# CLI11 is most of this program's build time, so its folders share one parse of it, and nothing here is hot.
set_target_properties(allot PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(common/screen.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # for the macros of curses.h
target_compile_options(allot PRIVATE $<$<CONFIG:Release>:-O1>)
target_compile_definitions(allot PRIVATE ALLOT_VERSION="${PROJECT_VERSION}")
allot_export_headers(allot PRIVATE)
target_link_libraries(allot PRIVATE
  allot_billing_ingest allot_billing_invoice allot_client allot_config allot_control allot_ledger_search allot_ledger_upkeep
  allot_orders CLI11::CLI11 PkgConfig::ncurses)
install(TARGETS allot)
add_subdirectory(install)
