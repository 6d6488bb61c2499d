// [[domain]]: users who trust each other and nobody else, and where each quota lives as a result.
//
// What is in no [[domain]] is in the host's own, whose name is empty here.
#pragma once

#include <sys/types.h>

#include <bitset>
#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace allot::config {

inline constexpr std::size_t kMaxDomains = 128;
// What a request calls the host's own domain.
inline constexpr std::string_view kHostDomain = "host";

// The tables grow with use. The counts are caps, and by default the highest that may be set.
struct SegmentSettings {
  std::optional<std::uint64_t> max_memory;
  std::uint32_t hosted_domains = 1;  // that share the default for it
  std::uint32_t max_quotas = 16'000'000;
  std::uint32_t max_holds = 16'000'000;
  std::uint32_t max_threads = 4000;
  std::uint64_t journal_bytes = 12 << 20;
  std::filesystem::path directory = "/dev/shm";
  bool operator==(const SegmentSettings&) const = default;
};

struct KeySettings {
  std::uint32_t capacity = 128'000'000;
  std::chrono::milliseconds retention = std::chrono::minutes(10);
  bool operator==(const KeySettings&) const = default;
};

// So that several domains fit a 64 MiB /dev/shm.
inline SegmentSettings small_segment(std::size_t domains) {
  return {.hosted_domains = static_cast<std::uint32_t>(domains + 1), .journal_bytes = 2 << 20};
}

struct Domain {
  std::string name;
  std::vector<uid_t> users;
  std::vector<gid_t> groups;
  std::vector<std::string> prefixes;  // none is under another
  std::vector<std::string> tenants;   // beside those whose metered quotas it has
  SegmentSettings segment;
  KeySettings keys;
  std::string place;

  [[nodiscard]] bool has_member(uid_t user, std::span<const gid_t> its_groups) const;
};

class Domains {
 public:
  Domains() = default;
  // `metered` has the meters' quotas, each with a part "{tenant}".
  Domains(std::vector<Domain> domains, std::vector<std::string> metered);

  [[nodiscard]] const std::vector<Domain>& all() const { return domains_; }
  // These give null if there is none.
  [[nodiscard]] const Domain* named(std::string_view name) const;
  // The one that lists the user, else the first that lists one of its groups.
  [[nodiscard]] const Domain* of_peer(uid_t user, std::span<const gid_t> groups) const;
  // The one [[domain]] that has the quota.
  [[nodiscard]] const Domain* of_quota(std::string_view quota) const;
  [[nodiscard]] const Domain* of_tenant(std::string_view tenant) const;

  // Whether several domains have the quota, and spend it from allowances.
  [[nodiscard]] bool is_pool(std::string_view quota) const;
  [[nodiscard]] bool serves(std::string_view domain, std::string_view quota) const;
  // A domain also has the pools above its prefixes, but only to pass through them.
  [[nodiscard]] bool may_spend(std::string_view domain, std::string_view quota) const;
  [[nodiscard]] bool bills(std::string_view domain, std::string_view tenant) const;

 private:
  using Set = std::bitset<kMaxDomains>;
  using Sets = std::map<std::string, Set, std::less<>>;

  [[nodiscard]] Set covering(std::string_view quota) const;
  [[nodiscard]] Set reaching(std::string_view quota) const;
  [[nodiscard]] std::vector<std::string> quotas_of(std::string_view tenant) const;
  [[nodiscard]] bool has(const Set& set, std::string_view domain) const;

  std::vector<Domain> domains_;
  std::vector<std::string> metered_;
  Sets at_prefix_;
  Sets above_prefix_;
};

}  // namespace allot::config
