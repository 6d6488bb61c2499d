// Whoever has the segment's descriptor can shorten the file, and a touch of the missing part is SIGBUS. A
// sealed memfd would prevent that, but could not outlast the daemon. So the fault is caught instead: private
// zeros take the place of the mapping from there on, which is no worse than what a client could have written.
#pragma once

#include <cstddef>

namespace allot::core {

class FaultGuard {
 public:
  // The range must stay mapped for as long as this lives.
  FaultGuard(void* base, std::size_t bytes);
  FaultGuard(const FaultGuard&) = delete;
  FaultGuard& operator=(const FaultGuard&) = delete;
  ~FaultGuard();

  [[nodiscard]] bool tripped() const;

  struct Range;

 private:
  Range& range_;
};

}  // namespace allot::core
