#pragma once

#include <stdexcept>

namespace allot::text {

// Text that cannot be read. The message names the cause, and is safe to print.
class BadInput : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace allot::text
