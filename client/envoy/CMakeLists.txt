# allot-envoy is optional, so that nothing else depends on gRPC.
pkg_check_modules(grpc QUIET IMPORTED_TARGET grpc++ protobuf)
find_program(ALLOT_PROTOC protoc)
find_program(ALLOT_GRPC_PLUGIN grpc_cpp_plugin)
if(NOT grpc_FOUND OR NOT ALLOT_PROTOC OR NOT ALLOT_GRPC_PLUGIN)
  message(STATUS "Leaving out allot-envoy, which needs libgrpc++-dev, libprotobuf-dev and protobuf-compiler-grpc")
  return()
endif()

# Generated now and not in the build, because the linter reads the headers without building.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(fresh ${CMAKE_CURRENT_BINARY_DIR}/fresh)
file(MAKE_DIRECTORY ${generated} ${fresh})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS rate_limit.proto)
execute_process(
  COMMAND ${ALLOT_PROTOC} --cpp_out=${fresh} --grpc_out=${fresh} --plugin=protoc-gen-grpc=${ALLOT_GRPC_PLUGIN} rate_limit.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
foreach(suffix IN ITEMS pb.h pb.cc grpc.pb.h grpc.pb.cc)
  file(COPY_FILE ${fresh}/rate_limit.${suffix} ${generated}/rate_limit.${suffix} ONLY_IF_DIFFERENT)
endforeach()

# Not our code, so neither the warnings nor the linter see it.
add_library(allot_envoy_protocol STATIC ${generated}/rate_limit.pb.cc ${generated}/rate_limit.grpc.pb.cc)
set_target_properties(allot_envoy_protocol PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(allot_envoy_protocol PRIVATE -w $<$<CONFIG:Release>:-O2>)
target_include_directories(allot_envoy_protocol SYSTEM PUBLIC ${generated})
target_link_libraries(allot_envoy_protocol PUBLIC PkgConfig::grpc)
target_link_options(allot_envoy_protocol INTERFACE LINKER:--as-needed)

# The benchmark has the same server, with another handler.
add_library(allot_envoy_server STATIC server.cpp)
allot_export_headers(allot_envoy_server PUBLIC)
# As an included file, it could not have members whose types are its own.
set_target_properties(allot_envoy_server PROPERTIES UNITY_BUILD OFF)
target_compile_options(allot_envoy_server PUBLIC $<$<CONFIG:Release>:-O2>)
target_link_libraries(allot_envoy_server PUBLIC allot_envoy_protocol Threads::Threads)

add_executable(allot-envoy config.cpp daemon_link.cpp limiter.cpp main.cpp response.cpp rule.cpp)
target_compile_definitions(allot-envoy PRIVATE ALLOT_VERSION="${PROJECT_VERSION}")
target_link_libraries(allot-envoy PRIVATE
  allot_envoy_server allot_base_text allot_client CLI11::CLI11 fmt::fmt tomlplusplus::tomlplusplus)
install(TARGETS allot-envoy)
