#include "shm/layout/rendezvous.hpp"

#include <unistd.h>

#include <cstdlib>

namespace allot::shm {

std::string own_socket() {
  if (geteuid() == 0) return kSystemSocket;
  const char* const runtime = std::getenv("XDG_RUNTIME_DIR");
  if (runtime != nullptr && *runtime != '\0') return std::string(runtime) + "/allot/allot.sock";
  return "/tmp/allot-" + std::to_string(geteuid()) + "/allot.sock";
}

}  // namespace allot::shm
