find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(ncurses REQUIRED IMPORTED_TARGET ncursesw)

add_executable(allot
  admin_commands.cpp
  arguments.cpp
  complete_command.cpp
  context.cpp
  declarations.cpp
  descendants.cpp
  event_rows.cpp
  fleet_commands.cpp
  hold_commands.cpp
  ingest_command.cpp
  invoice_commands.cpp
  ledger_commands.cpp
  limit_commands.cpp
  main.cpp
  manual_command.cpp
  name_command.cpp
  output.cpp
  progress.cpp
  reconcile_command.cpp
  relay_command.cpp
  replay_command.cpp
  replay_rows.cpp row_plan.cpp
  replies.cpp
  review_commands.cpp
  run_command.cpp
  screen.cpp
  secret_commands.cpp
  stories.cpp
  top_command.cpp
  top_frame.cpp
  top_sample.cpp
  usage_commands.cpp
)
# CLI11 is most of this program's build time, so it is parsed once, and nothing here is hot.
set_target_properties(allot PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(screen.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # for the macros of curses.h
target_compile_options(allot PRIVATE $<$<CONFIG:Release>:-O1>)
target_compile_definitions(allot PRIVATE ALLOT_VERSION="${PROJECT_VERSION}")
allot_export_headers(allot PRIVATE)
target_link_libraries(allot PRIVATE
  allot_books
  absl::strings
  allot_billing
  allot_client
  allot_config
  allot_control
  allot_shm
  allot_text
  CLI11::CLI11
  nlohmann_json::nlohmann_json
  PkgConfig::ncurses
)
install(TARGETS allot)
