allot_library(allot_orders OPTIMIZE -O2
  FOLDERS allot_client allot_base_text
  PACKAGES fmt::fmt)
