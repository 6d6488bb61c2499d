add_subdirectory(allowance)
add_subdirectory(changes)
add_subdirectory(drain)
add_subdirectory(policy)
add_subdirectory(recovery)
add_subdirectory(state)
add_subdirectory(tables)

allot_library(allot_engine
  FOLDERS allot_engine_drain
  PACKAGES spdlog::spdlog)
