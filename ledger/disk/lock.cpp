#include "ledger/disk/lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <thread>

#include "ledger/disk/file.hpp"

namespace allot::log {

DirectoryLock::~DirectoryLock() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

// The lock is on the directory itself: there is no lock file for anyone to delete.
DirectoryLock lock_directory(const std::string& directory, std::chrono::milliseconds patience) {
  if (::access(directory.c_str(), F_OK) != 0) make_directories(local_disk(), directory);
  const int descriptor = ::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) check_io(-errno, "open", directory);
  DirectoryLock lock(descriptor);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (::flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) check_io(-errno, "lock", directory);
    if (std::chrono::steady_clock::now() >= deadline) {
      throw DirectoryBusy(directory +
                          " is in use by another running process; stop it, or use another directory");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return lock;
}

}  // namespace allot::log
