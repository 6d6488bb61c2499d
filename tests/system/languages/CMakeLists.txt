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

function(allot_python_tests group)
  foreach(name IN LISTS ARGN)
    add_test(NAME ${group}.${name} COMMAND Python3::Interpreter -B -W error -m unittest -v ${name}_test
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/python)
    allot_test_needs(${group}.${name} allot allotd allot_python)
    set_tests_properties(${group}.${name} PROPERTIES TIMEOUT 600 ENVIRONMENT_MODIFICATION
      "PYTHONPATH=set:${PROJECT_BINARY_DIR}/python:${PROJECT_BINARY_DIR}/peers;PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  endforeach()
endfunction()

allot_python_tests(Python client waiting processes interpreters metering shell manual packaging priced tenants credit)
# These need the packages in tests/peers.txt.
allot_python_tests(Peers webhooks example)
