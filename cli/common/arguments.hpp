// Words that several commands take.
#pragma once

#include <allot/allot.hpp>

#include <optional>
#include <string>
#include <vector>

namespace allot::cli {

// These throw text::BadInput.
std::string checked_name(const std::string& name);
// Empty, or a name that may end in a slash.
std::string checked_prefix(const std::string& prefix);
std::chrono::milliseconds checked_ttl(const std::string& ttl);
std::string_view checked_key(const std::optional<std::string>& key);

// Ids are unique only within a domain, so one from a domain that the user did not name is shown as DOMAIN:ID.
struct LabelledId {
  std::string domain;  // empty for no label
  std::string id;

  static LabelledId from(const std::string& word);
  [[nodiscard]] std::string text() const { return domain.empty() ? id : domain + ':' + id; }
};

// The QUOTA AMOUNT pairs of a command line.
class CallArguments {
 public:
  explicit CallArguments(const std::vector<std::string>& words);
  CallArguments(std::vector<std::string> names, std::vector<std::uint64_t> amounts)
      : names_(std::move(names)), amounts_(std::move(amounts)) {}
  Result<Hold> reserve(const Client& client, const ReserveOptions& options) const;
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] const std::string& first_name() const { return names_.front(); }

 private:
  std::vector<std::string> names_;
  std::vector<std::uint64_t> amounts_;
};

// Who is acting, for the ledger.
std::string user_name();

}  // namespace allot::cli
