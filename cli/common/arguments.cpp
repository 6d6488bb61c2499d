#include "cli/common/arguments.hpp"

#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "daemon/config/name.hpp"

#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

namespace allot::cli {

std::string checked_name(const std::string& name) {
  if (const std::optional<std::string> problem = config::name_problem(name)) {
    throw text::BadInput(fmt::format("{} cannot name a quota: {}", text::quote(name), *problem));
  }
  return name;
}

std::string checked_prefix(const std::string& prefix) {
  if (!prefix.empty()) checked_name(prefix.ends_with('/') ? prefix.substr(0, prefix.size() - 1) : prefix);
  return prefix;
}

std::chrono::milliseconds checked_ttl(const std::string& ttl) {
  const std::chrono::milliseconds parsed = text::parse_duration(ttl);
  if (parsed.count() == 0 || parsed > kMaxTtl) {
    throw text::BadInput("--ttl must be from 1ms to " + text::format_duration(kMaxTtl));
  }
  return parsed;
}

std::string_view checked_key(const std::optional<std::string>& key) {
  if (!key) return {};
  // An empty key is most often an unset shell variable, and would silently turn idempotency off.
  if (key->empty() || key->size() > kMaxKeyBytes) {
    throw text::BadInput(fmt::format("--key must have 1 to {} bytes", kMaxKeyBytes));
  }
  return *key;
}

LabelledId LabelledId::from(const std::string& word) {
  const std::size_t colon = word.find(':');
  if (colon == std::string::npos) return {.id = word};
  return {word.substr(0, colon), word.substr(colon + 1)};
}

CallArguments::CallArguments(const std::vector<std::string>& words) {
  if (words.empty() || words.size() % 2 != 0) throw text::BadInput("give each QUOTA an AMOUNT");
  if (words.size() > 2 * kMaxQuotasPerReserve) {
    throw text::BadInput(fmt::format("one reserve can name at most {} quotas", kMaxQuotasPerReserve));
  }
  for (std::size_t i = 0; i < words.size(); i += 2) {
    names_.push_back(checked_name(words[i]));
    amounts_.push_back(text::parse_amount(words[i + 1]));
  }
}

Result<Hold> CallArguments::reserve(const Client& client, const ReserveOptions& options) const {
  std::vector<Quota> quotas;
  std::vector<Demand> demands;
  quotas.reserve(names_.size());
  demands.reserve(names_.size());
  for (std::size_t index = 0; index < names_.size(); ++index)
    demands.push_back({quotas.emplace_back(client.quota(names_[index])), amounts_.at(index)});
  return client.reserve(demands, options);
}

std::string user_name() {
  const passwd* user = getpwuid(geteuid());
  return user != nullptr ? user->pw_name : std::to_string(geteuid());
}

}  // namespace allot::cli
