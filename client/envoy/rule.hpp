#pragma once

#include "client/envoy/protocol.hpp"

#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace allot::envoy {

// One [[descriptor]] of the config: which of Envoy's descriptors it is for, and the quota that they name.
class Rule {
 public:
  // `quota` is a name such as "requests/{tenant}". Throws text::BadInput if it is not one for these keys.
  Rule(std::string domain, std::vector<std::string> keys, std::string_view quota, rls::Unit unit);

  [[nodiscard]] bool matches(std::string_view domain, const rls::Descriptor& descriptor) const;
  [[nodiscard]] bool matches_same_as(const Rule& other) const;
  // For a descriptor that matches. Each value stays one part, whatever its bytes.
  [[nodiscard]] std::string quota_for(const rls::Descriptor& descriptor) const;
  [[nodiscard]] rls::Unit unit() const { return unit_; }

 private:
  // Text as it stands in a name, or the index of the entry whose value goes there.
  using Part = std::variant<std::string, int>;
  [[nodiscard]] Part read_part(std::string_view part) const;

  std::string domain_;
  std::vector<std::string> keys_;
  std::vector<Part> parts_;
  rls::Unit unit_;
};

}  // namespace allot::envoy
