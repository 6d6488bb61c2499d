// Words that several commands take.
#pragma once

#include <allot/allot.hpp>

#include "cli/common/context.hpp"

#include <map>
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

// What a commit or a report of progress says was used. A word METER=N[,METER=N]... is usage.
orders::Call used_in(const std::vector<std::string>& words);

// The QUOTA AMOUNT pairs of a command line. Each of `dimensions` is NAME=VALUE. A budget's amount is money if
// it has a decimal point.
orders::Call call_in(const CommandContext& context, const std::vector<std::string>& words,
                     const std::vector<std::string>& dimensions = {});

// Who is acting, for the ledger.
std::string user_name();

}  // namespace allot::cli
