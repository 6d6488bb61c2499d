#pragma once

#include <chrono>
#include <stdexcept>
#include <string>
#include <utility>

namespace allot::log {

class DirectoryBusy : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Held until it is destroyed or the process ends. A forked child shares it until the child calls exec.
class DirectoryLock {
 public:
  explicit DirectoryLock(int descriptor) : descriptor_(descriptor) {}
  DirectoryLock(DirectoryLock&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~DirectoryLock();

 private:
  int descriptor_;
};

// Makes the directory if need be and takes it for this process alone. A killed owner keeps the lock until its
// I/O has ended, hence `patience`; after that, throws DirectoryBusy.
[[nodiscard]] DirectoryLock lock_directory(const std::string& directory,
                                           std::chrono::milliseconds patience = std::chrono::seconds(2));

}  // namespace allot::log
