// Where things are in etcd. Called with no name, each gives the prefix of its kind.
#pragma once

#include <string>

namespace allot::fleet {

struct Keys {
  std::string prefix;

  [[nodiscard]] std::string rule(const std::string& name = "") const { return prefix + "rules/" + name; }
  [[nodiscard]] std::string pool(const std::string& quota = "") const { return prefix + "pools/" + quota; }
  [[nodiscard]] std::string host(const std::string& name = "") const { return prefix + "hosts/" + name; }
  [[nodiscard]] std::string live(const std::string& name = "") const { return prefix + "live/" + name; }
  // Only that host watches these.
  [[nodiscard]] std::string calls(const std::string& name) const { return prefix + "calls/" + name + "/"; }
  // Every host watches these.
  [[nodiscard]] std::string news() const { return prefix + "news/"; }
  [[nodiscard]] std::string clock(const std::string& seat = "") const { return news() + "clocks/" + seat; }
  [[nodiscard]] std::string rules_changed() const { return news() + "rules"; }

  [[nodiscard]] std::string generation() const { return prefix + "generation"; }
  // Each write of a host puts it, so its version counts them.
  [[nodiscard]] std::string writes() const { return prefix + "writes"; }
  [[nodiscard]] std::string recovering() const { return prefix + "recovering"; }
};

// A borrower is HOST, or HOST/DOMAIN.
inline std::string borrower_name(const std::string& host, const std::string& domain) {
  return domain.empty() ? host : host + "/" + domain;
}

inline std::string host_of(const std::string& borrower) { return borrower.substr(0, borrower.find('/')); }

}  // namespace allot::fleet
