#include "daemon/config/toml/section.hpp"

#include "base/text/edit_distance.hpp"
#include "base/text/printable.hpp"
#include "base/text/time_zone.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <grp.h>
#include <pwd.h>

#include <algorithm>

namespace allot::config {
namespace {

std::string suggestion(std::string_view wrong, Section::Names known) {
  const std::string lower = absl::AsciiStrToLower(std::string(wrong));
  const auto distance = [&](std::string_view name) { return text::edit_distance(lower, name); };
  const std::string_view nearest = std::ranges::min(known, {}, distance);
  if (distance(nearest) <= 2) return fmt::format("did you mean \"{}\"?", nearest);
  return fmt::format("use one of {}", fmt::join(known, ", "));
}

// `look_up` is getpwnam_r or getgrnam_r.
template <class Record>
std::vector<std::uint32_t> account_ids(const Section& section, std::string_view key, std::string_view noun,
                                       std::uint32_t Record::* id_field, auto look_up) {
  std::vector<std::uint32_t> ids;
  for (const toml::node* element : section.elements(key)) {
    if (!element->is_string() && !element->is_integer()) {
      section.fail(key, fmt::format("{} must list {} names or ids", key, noun));
    }
    const std::string name =
        element->is_string() ? element->as_string()->get() : std::to_string(element->as_integer()->get());
    // A group's record holds all its members' names.
    std::vector<char> buffer(1 << 20);
    Record record{};
    Record* found = nullptr;
    if (std::uint32_t id = 0; absl::SimpleAtoi(name, &id)) {
      ids.push_back(id);
    } else if (look_up(name.c_str(), &record, buffer.data(), buffer.size(), &found) == 0 &&
               found != nullptr) {
      ids.push_back(record.*id_field);
    } else {
      section.fail(key, fmt::format("{}: this host has no {} {}", key, noun, text::quote(name)));
    }
  }
  return ids;
}

std::string nul_free(const Section& section, std::string_view key, const toml::node& node) {
  if (!node.is_string()) section.fail(key, fmt::format("{} must be text in quotes", key));
  const std::string& value = node.as_string()->get();
  if (value.find('\0') != std::string::npos) {
    section.fail(key, fmt::format("{} has a NUL control character", key));
  }
  return value;
}

}  // namespace

void Section::allow(Names known) const {
  for (const auto& [name, value] : *table_) {
    const std::string_view key = name.str();
    if (std::ranges::find(known, key) != known.end()) continue;
    fail(key, fmt::format("unknown key {} in {}; {}", text::quote(key), title_, suggestion(key, known)));
  }
}

std::string Section::path_to(std::string_view key) const {
  return fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key);
}

Section Section::child(const toml::table& table, std::string_view key, bool is_one_of_many) const {
  Section child(table, file_name_);
  child.path_ = path_to(key);
  child.title_ = is_one_of_many ? "[[" + child.path_ + "]]" : "[" + child.path_ + "]";
  return child;
}

Section Section::table(std::string_view key) const {
  static const toml::table kEmpty;
  if (has(key) && !node(key)->is_table())
    fail(key, fmt::format("write {} as a [{}] section", key, path_to(key)));
  return child(has(key) ? *node(key)->as_table() : kEmpty, key, false);
}

std::vector<Section> Section::tables(std::string_view key) const {
  std::vector<Section> sections;
  for (const toml::node* element : elements(key)) {
    if (!node(key)->is_array() || !element->is_table()) {
      fail(key, fmt::format("write each {} as a [[{}]] section, in double brackets", key, path_to(key)));
    }
    sections.push_back(child(*element->as_table(), key, true));
  }
  return sections;
}

std::vector<const toml::node*> Section::elements(std::string_view key) const {
  if (!has(key)) return {};
  if (!node(key)->is_array()) return {node(key)};
  std::vector<const toml::node*> nodes;
  for (const toml::node& element : *node(key)->as_array()) nodes.push_back(&element);
  return nodes;
}

std::optional<std::string> Section::string(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  return nul_free(*this, key, *node(key));
}

std::vector<std::string> Section::strings(std::string_view key) const {
  std::vector<std::string> values;
  for (const toml::node* element : elements(key)) values.push_back(nul_free(*this, key, *element));
  return values;
}

std::optional<std::string> Section::label(std::string_view key) const {
  std::optional<std::string> value = string(key);
  if (value && (value->empty() || text::has_control_character(*value)))
    fail(key, fmt::format("{} cannot be empty or have a control character", key));
  return value;
}

std::optional<absl::TimeZone> Section::time_zone(std::string_view key) const try {
  if (!has(key)) return std::nullopt;
  return text::parse_time_zone(*string(key));
} catch (const text::BadInput& error) {
  fail(key, fmt::format("{}: {}", key, error.what()));
}

std::optional<bool> Section::boolean(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  if (!node(key)->is_boolean()) fail(key, fmt::format("{} must be true or false, without quotes", key));
  return node(key)->as_boolean()->get();
}

std::optional<std::size_t> Section::choice(std::string_view key, Names choices) const {
  const std::optional<std::string> value = string(key);
  if (!value) return std::nullopt;
  const auto* found = std::ranges::find(choices, *value);
  if (found == choices.end()) {
    fail(key, fmt::format("{} cannot be {}; {}", key, text::quote(*value), suggestion(*value, choices)));
  }
  return found - choices.begin();
}

std::optional<std::filesystem::path> Section::path(std::string_view key) const {
  const std::optional<std::string> value = string(key);
  if (!value) return std::nullopt;
  if (value->empty()) fail(key, fmt::format("{} is empty; give a path", key));
  return std::filesystem::absolute(std::filesystem::path(file_name_).parent_path() / *value);
}

std::optional<std::int64_t> Section::integer(std::string_view key, std::int64_t least,
                                             std::int64_t most) const {
  if (!has(key)) return std::nullopt;
  const std::optional<std::int64_t> value = node(key)->value_exact<std::int64_t>();
  if (!value || *value < least || *value > most) {
    fail(key, fmt::format("{} must be a whole number in the range {} to {}", key, least, most));
  }
  return value;
}

std::optional<std::uint64_t> Section::amount(std::string_view key, std::uint64_t least,
                                             std::uint64_t most) const {
  if (!has(key)) return std::nullopt;
  const toml::node& value = *node(key);
  const auto refuse = [&](std::string_view reason) {
    fail(key, fmt::format("{}: {} (the range is {} to {})", key, reason, least, most));
  };
  std::string written;
  if (value.is_string()) {
    written = value.as_string()->get();
  } else if (value.is_integer()) {
    written = std::to_string(value.as_integer()->get());
  } else if (value.is_floating_point()) {
    written = fmt::format("{}", value.as_floating_point()->get());
  } else {
    refuse(R"(it must be a number, or text like "10GiB")");
  }
  std::uint64_t parsed = 0;
  try {
    parsed = text::parse_amount(written);
  } catch (const text::BadInput& error) {
    refuse(error.what());
  }
  if (parsed < least || parsed > most) refuse(text::printable(written) + " is out of range");
  return parsed;
}

std::optional<Decimal> Section::decimal(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  if (node(key)->is_floating_point()) {
    fail(key, fmt::format(R"(write {} in quotes, like "6.50": a bare fraction in TOML is not exact)", key));
  }
  auto value = node(key)->is_integer() ? Decimal(node(key)->as_integer()->get())
                                       : Decimal::parse(node(key)->value_or(std::string_view()));
  if (!value || value->sign() < 0) {
    fail(key, fmt::format(R"({} must be a decimal like "6.50", not negative, of up to {} digits each side)",
                          key, Decimal::kMaxInputDigits));
  }
  return value;
}

std::optional<std::chrono::milliseconds> Section::duration(std::string_view key,
                                                           std::chrono::milliseconds least,
                                                           std::chrono::milliseconds most) const {
  if (!has(key)) return std::nullopt;
  if (!node(key)->is_string()) fail(key, fmt::format(R"({} must be a duration in quotes, like "30s")", key));
  try {
    const std::chrono::milliseconds value = text::parse_duration(*string(key));
    if (value >= least && value <= most) return value;
  } catch (const text::BadInput& error) {
    fail(key, fmt::format("{}: {}", key, error.what()));
  }
  fail(key, fmt::format("{}: {} is out of range (the range is {} to {})", key, text::quote(*string(key)),
                        text::format_duration(least), text::format_duration(most)));
}

std::vector<uid_t> Section::user_ids(std::string_view key) const {
  return account_ids(*this, key, "user", &passwd::pw_uid, getpwnam_r);
}

std::vector<gid_t> Section::group_ids(std::string_view key) const {
  return account_ids(*this, key, "group", &group::gr_gid, getgrnam_r);
}

std::string Section::place(std::string_view key) const {
  const toml::node& at = has(key) ? *node(key) : *table_;
  if (at.source().path) return *at.source().path;
  return fmt::format("{}:{}", text::printable(file_name_), std::max(at.source().begin.line, 1U));
}

void Section::fail(std::string_view key, const std::string& reason) const {
  throw ConfigError(place(key), reason);
}

}  // namespace allot::config
