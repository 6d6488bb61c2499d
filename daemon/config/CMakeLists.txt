find_package(tomlplusplus REQUIRED)

add_library(allot_config STATIC
  config.cpp guarantees.cpp name.cpp quota_entry.cpp rule.cpp rule_set.cpp scan.cpp section.cpp settings.cpp
  metering.cpp prices.cpp principals.cpp domain_entry.cpp domains.cpp fleet.cpp monitor.cpp)
allot_export_headers(allot_config PUBLIC)
target_link_libraries(allot_config
  PUBLIC allot_text absl::time tomlplusplus::tomlplusplus
  PRIVATE allot_billing absl::strings)
