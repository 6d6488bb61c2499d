// Where things are in etcd. Called with no name, each gives the prefix of its kind.
#pragma once

#include <fmt/core.h>

#include <string>

namespace allot::fleet {

struct Keys {
  std::string prefix;

  [[nodiscard]] std::string rule(const std::string& name = "") const { return prefix + "rules/" + name; }
  [[nodiscard]] std::string plan(const std::string& name = "") const { return prefix + "plans/" + name; }
  // Among the plans, so that one watch and one compare cover both. No plan has an empty name.
  [[nodiscard]] std::string prices() const { return plan(); }
  [[nodiscard]] std::string pool(const std::string& quota = "") const { return prefix + "pools/" + quota; }
  [[nodiscard]] std::string host(const std::string& name = "") const { return prefix + "hosts/" + name; }
  [[nodiscard]] std::string live(const std::string& name = "") const { return prefix + "live/" + name; }
  // Every host watches these. A tenant's changes sort by their numbers, and before its balance.
  [[nodiscard]] std::string tenants() const { return prefix + "tenants/"; }
  [[nodiscard]] std::string tenant(const std::string& name) const { return tenants() + name + "/"; }
  [[nodiscard]] std::string change(const std::string& name, std::size_t number) const {
    return fmt::format("{}{:08}", tenant(name), number);
  }
  [[nodiscard]] std::string balance(const std::string& name) const { return tenant(name) + "balance"; }
  [[nodiscard]] std::string limit(const std::string& quota = "") const { return prefix + "limits/" + quota; }
  [[nodiscard]] std::string notice(const std::string& id) const { return prefix + "notices/" + id; }
  // Only that host watches these.
  [[nodiscard]] std::string calls(const std::string& name) const { return prefix + "calls/" + name + "/"; }
  // Every host watches these.
  [[nodiscard]] std::string news() const { return prefix + "news/"; }
  [[nodiscard]] std::string clock(const std::string& slot = "") const { return news() + "clocks/" + slot; }
  [[nodiscard]] std::string rules_changed() const { return news() + "rules"; }

  // The fleet's `budget` of [billing].
  [[nodiscard]] std::string budget() const { return prefix + "budget"; }
  [[nodiscard]] std::string generation() const { return prefix + "generation"; }
  // Each write of a host puts it, so its version counts them.
  [[nodiscard]] std::string writes() const { return prefix + "writes"; }
  [[nodiscard]] std::string raft_index() const { return prefix + "raft_index"; }
  [[nodiscard]] std::string recovering() const { return prefix + "recovering"; }
};

// A borrower is HOST, or HOST/DOMAIN.
inline std::string borrower_name(const std::string& host, const std::string& domain) {
  return domain.empty() ? host : host + "/" + domain;
}

inline std::string host_of(const std::string& borrower) { return borrower.substr(0, borrower.find('/')); }

}  // namespace allot::fleet
