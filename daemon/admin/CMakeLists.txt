allot_library(allot_admin OPTIMIZE -O1
  FOLDERS allot_client allot_reconcile allot_socket
  PACKAGES fmt::fmt)
