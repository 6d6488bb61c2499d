allot_library(allot_orders OPTIMIZE -O2
  FOLDERS allot_client allot_config_rules
  PACKAGES fmt::fmt)
