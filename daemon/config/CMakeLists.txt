find_package(tomlplusplus REQUIRED)

add_library(allot_config STATIC
  config.cpp domain_entry.cpp domains.cpp fleet.cpp guarantees.cpp metered_rules.cpp metering.cpp name.cpp nesting.cpp
  network.cpp prices.cpp
  principal_entry.cpp principals.cpp quota_entry.cpp rule.cpp rule_set.cpp scan.cpp section.cpp settings.cpp)
# toml++ is most of its build time, so it is parsed once.
set_target_properties(allot_config PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
allot_export_headers(allot_config PUBLIC)
target_link_libraries(allot_config
  PUBLIC allot_text absl::time
  PRIVATE allot_billing absl::strings tomlplusplus::tomlplusplus)
