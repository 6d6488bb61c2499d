# These sanitizers cannot follow its fibers. It checks bounds by itself.
if(ALLOT_SANITIZE MATCHES "address|thread")
  return()
endif()
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS context)
# The product's own sources, compiled again with a hook at every shared access.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/shm/*.cpp ${PROJECT_SOURCE_DIR}/daemon/engine/*.cpp)
list(FILTER sources EXCLUDE REGEX "/mapping.cpp$")
add_library(allot_simulated_core OBJECT ${sources})
target_include_directories(allot_simulated_core PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(allot_simulated_core PUBLIC ALLOT_SIMULATION _GLIBCXX_ASSERTIONS)
target_compile_options(allot_simulated_core PRIVATE -O1)
target_link_libraries(allot_simulated_core PUBLIC allot_shm_flags allot_ledger_search allot_lending spdlog::spdlog)

# The client library, less the files that process.cpp stands in for. Its attempts go through attempts.cpp.
set(sources client.cpp connection.cpp handle.cpp hold.cpp name.cpp prices.cpp reserve.cpp reserving.cpp
            reserving_on_credit.cpp status.cpp steady_clock.cpp waiting.cpp)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/client/src/)
add_library(allot_simulated_client OBJECT ${sources})
foreach(operation try_reserve try_consume try_end try_extend try_progress)
  target_compile_definitions(allot_simulated_client PRIVATE ${operation}=watched_${operation})
endforeach()
target_include_directories(allot_simulated_client PUBLIC ${PROJECT_SOURCE_DIR}/client/include)
target_compile_options(allot_simulated_client PRIVATE -O1)
target_link_libraries(allot_simulated_client PUBLIC allot_simulated_core nlohmann_json::nlohmann_json)

add_library(allot_simulator OBJECT
  actor.cpp attempts.cpp client.cpp daemon.cpp exhaustive_search.cpp lender.cpp machine.cpp oracle_answers.cpp
  oracle_calls.cpp oracle_ledger.cpp oracle_pool.cpp oracle_steps.cpp process.cpp random_search.cpp rest.cpp vandal.cpp
  world.cpp)
allot_export_headers(allot_simulator PUBLIC)
target_compile_options(allot_simulator PRIVATE -O1)
target_link_libraries(allot_simulator PUBLIC allot_simulated_client allot_crashable_disk Boost::context)
# The linter has read these two already, under the product's targets.
set_target_properties(allot_simulated_core allot_simulated_client PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
set_target_properties(allot_simulated_core allot_simulated_client allot_simulator PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

allot_test(simulator_test
  SOURCES divided_scenarios.cpp gateway_scenarios.cpp large_scenarios.cpp simulator_test.cpp small_scenarios.cpp
  LIBRARIES allot_simulator allot_simulated_client allot_simulated_core)
