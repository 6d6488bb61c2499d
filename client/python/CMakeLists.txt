# The package is put together in python/allot under the build's folder, with the client linked in.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
set(package ${PROJECT_BINARY_DIR}/python/allot)

add_library(allot_python MODULE native/arguments.cpp native/client_type.cpp native/hold_type.cpp native/module.cpp
                                native/values.cpp native/wait.cpp)
set_target_properties(allot_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
                                              LIBRARY_OUTPUT_DIRECTORY ${package}
                                              LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
target_compile_definitions(allot_python PRIVATE Py_LIMITED_API=0x030B0000 ALLOT_VERSION="${PROJECT_VERSION}")
target_link_options(allot_python PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
target_link_libraries(allot_python PRIVATE allot_client_objects Python3::Module)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/allot allot/*.py allot/*.pyi allot/py.typed)
foreach(source IN LISTS sources)
  configure_file(allot/${source} ${package}/${source} COPYONLY)
endforeach()
