#include "cli/common/arguments.hpp"

#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "daemon/config/rules/name.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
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

namespace {

void add_usage(std::string_view word, std::map<std::string, std::uint64_t>& usage) {
  for (const std::string& pair : std::vector<std::string>(absl::StrSplit(std::string(word), ','))) {
    const std::size_t equals = pair.rfind('=');
    if (equals == 0 || equals == std::string::npos ||
        !usage.emplace(pair.substr(0, equals), text::parse_amount(pair.substr(equals + 1))).second)
      throw text::BadInput(text::quote(word) +
                           " must name each meter once, like input_tokens=1200,output_tokens=4096");
  }
}

bool is_usage(std::string_view word) { return word.find('=') != std::string_view::npos; }

std::uint64_t amount_for(const CommandContext& context, const std::string& quota, const std::string& word) {
  const bool is_decimal = word.find('.') != std::string::npos && absl::ascii_isdigit(word.back());
  const int places = is_decimal ? context.places_of(quota) : 0;
  return places != 0 ? text::parse_money(word, places) : text::parse_amount(word);
}

}  // namespace

orders::Call used_in(const std::vector<std::string>& words) {
  orders::Call used;
  for (const std::string& word : words)
    is_usage(word) ? add_usage(word, used.usage) : used.amounts.push_back(text::parse_amount(word));
  return used;
}

orders::Call call_in(const CommandContext& context, const std::vector<std::string>& words,
                     const std::vector<std::string>& dimensions) {
  if (words.empty() || words.size() % 2 != 0) throw text::BadInput("give each QUOTA an AMOUNT");
  orders::Call call;
  for (std::size_t i = 0; i < words.size(); i += 2) {
    const bool is_budget = is_usage(words[i + 1]);
    if (is_budget && !call.usage.empty()) throw text::BadInput("only one quota of a reserve takes usage");
    if (is_budget) add_usage(words[i + 1], call.usage);
    call.names.insert(is_budget ? call.names.begin() : call.names.end(), checked_name(words[i]));
    call.amounts.insert(is_budget ? call.amounts.begin() : call.amounts.end(),
                        is_budget ? 0 : amount_for(context, words[i], words[i + 1]));
  }
  if (call.names.size() + call.usage.size() > kMaxQuotasPerReserve)
    throw text::BadInput(
        fmt::format("one reserve can name at most {} quotas and meters", kMaxQuotasPerReserve));
  for (const std::string& pair : dimensions) {
    const std::size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos ||
        !call.dimensions.emplace(pair.substr(0, equals), pair.substr(equals + 1)).second)
      throw text::BadInput(
          fmt::format("--dimension {} must be NAME=VALUE, and name each once", text::quote(pair)));
  }
  if (call.usage.empty() && !dimensions.empty())
    throw text::BadInput("--dimension goes with usage, such as output_tokens=4096");
  return call;
}

std::string user_name() {
  const passwd* user = getpwuid(geteuid());
  return user != nullptr ? user->pw_name : std::to_string(geteuid());
}

}  // namespace allot::cli
