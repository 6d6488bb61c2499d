#pragma once

#include <set>
#include <string>

namespace allot::metering {

// Names that wait, served round robin, so that one that keeps coming back holds up no other.
class InTurn {
 public:
  void add(std::string_view name) { names_.emplace(name); }
  [[nodiscard]] std::size_t size() const { return names_.size(); }
  [[nodiscard]] bool empty() const { return names_.empty(); }
  // It must not be empty.
  const std::string& take() {
    const auto next = names_.upper_bound(last_);
    return last_ = std::move(names_.extract(next != names_.end() ? next : names_.begin()).value());
  }

 private:
  std::set<std::string, std::less<>> names_;
  std::string last_;
};

}  // namespace allot::metering
