allot_library(allot_admin OPTIMIZE -O1
  FOLDERS allot_reconcile allot_socket
  PACKAGES allot_name fmt::fmt)
