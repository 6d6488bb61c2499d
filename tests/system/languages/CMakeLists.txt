# `cmake --install` needs them, in the tests that use the installed product.
add_dependencies(allot_harness allot_manual)

# The system's Python, which is the one that has its packages: gunicorn, mypy, pip.
set(Python3_ROOT_DIR /usr CACHE PATH "Where the tests look for Python")
find_package(Python3 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python3_FOUND OR ALLOT_SANITIZE)
  add_test(NAME Python COMMAND echo "Skipped: it needs python3-dev, and a build with no sanitizer")
  set_tests_properties(Python PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()
if(NOT TARGET allot_python)
  add_subdirectory(${PROJECT_SOURCE_DIR}/client/python python)
endif()

# The library as users have it, for the tests that compile against it.
set(prefix ${PROJECT_BINARY_DIR}/prefix)
add_test(NAME Python.prefix COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
set_tests_properties(Python.prefix PROPERTIES FIXTURES_SETUP prefix)
set(programs allot allotd allot_manual allot_python)
if(TARGET allot-envoy)
  list(APPEND programs allot-envoy)
endif()

# `packages` is the folder in the build where `./dev test --all` has put what they import.
function(allot_python_tests group packages)
  foreach(name IN LISTS ARGN)
    add_test(NAME ${group}.${name} COMMAND Python3::Interpreter -B -W error -m unittest -v ${name}_test
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/python)
    allot_test_needs(${group}.${name} ${programs})
    set_tests_properties(${group}.${name} PROPERTIES TIMEOUT 600)
    set_property(TEST ${group}.${name} PROPERTY ENVIRONMENT_MODIFICATION
      PYTHONPATH=set:${PROJECT_BINARY_DIR}/python:${PROJECT_BINARY_DIR}/${packages}
      PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  endforeach()
endfunction()

allot_python_tests(Python python
  client waiting processes interpreters metering shell manual packaging priced price_records progress tenants credit
  lost_prices lump_sums http
  budget_name calendar discount metered_credit scenarios)
allot_python_tests(Peers peers webhooks example openapi go node)
allot_python_tests(Peers frameworks asgi litellm)
if(TARGET allot-envoy)
  allot_python_tests(Peers peers envoy)
endif()
set_tests_properties(Python.scenarios Peers.go Peers.node PROPERTIES FIXTURES_REQUIRED prefix ENVIRONMENT
  "PKG_CONFIG_PATH=${prefix}/${CMAKE_INSTALL_LIBDIR}/pkgconfig;LD_LIBRARY_PATH=${prefix}/${CMAKE_INSTALL_LIBDIR}")
