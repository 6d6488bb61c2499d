#pragma once

#include <stdexcept>
#include <string>

namespace allot::billing {

// A request that cannot be met. `status` is a literal: one of the statuses of the public interface.
class BillingError : public std::runtime_error {
 public:
  BillingError(const char* status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  const char* status() const { return status_; }

 private:
  const char* status_;
};

}  // namespace allot::billing
