#pragma once

#include "base/text/decimal.hpp"
#include "base/text/units.hpp"
#include "daemon/config/toml/error.hpp"

#include <absl/time/time.h>
#include <sys/types.h>
#include <toml++/toml.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace allot::config {

// One table of the config. A getter is empty for an absent key, and throws ConfigError for a wrong value.
// The parsed document must outlive it.
class Section {
 public:
  using Names = std::initializer_list<std::string_view>;

  // The document's top.
  Section(const toml::table& document, std::string file_name)
      : table_(&document), title_("the config"), file_name_(std::move(file_name)) {}

  // Refuses any other key. Call it first, so that a misspelt key is not reported as a missing one.
  void allow(Names keys) const;

  // [key], which is empty if absent, and each [[key]].
  [[nodiscard]] Section table(std::string_view key) const;
  [[nodiscard]] std::vector<Section> tables(std::string_view key) const;

  [[nodiscard]] bool has(std::string_view key) const { return table_->contains(key); }
  [[nodiscard]] const toml::node* node(std::string_view key) const { return table_->get(key); }
  // The elements of an array; a lone value counts as an array of one.
  [[nodiscard]] std::vector<const toml::node*> elements(std::string_view key) const;

  [[nodiscard]] std::optional<std::string> string(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> strings(std::string_view key) const;
  // Text that is not empty, and has no control character.
  [[nodiscard]] std::optional<std::string> label(std::string_view key) const;
  [[nodiscard]] std::optional<absl::TimeZone> time_zone(std::string_view key) const;
  [[nodiscard]] std::optional<bool> boolean(std::string_view key) const;
  // The value's index among `choices`.
  [[nodiscard]] std::optional<std::size_t> choice(std::string_view key, Names choices) const;
  // A relative path starts at the config file's folder.
  [[nodiscard]] std::optional<std::filesystem::path> path(std::string_view key) const;
  [[nodiscard]] std::optional<std::int64_t> integer(std::string_view key, std::int64_t least,
                                                    std::int64_t most) const;
  // A number, or a string such as "10TiB".
  [[nodiscard]] std::optional<std::uint64_t> amount(
      std::string_view key, std::uint64_t least = 0,
      std::uint64_t most = std::numeric_limits<std::uint64_t>::max()) const;
  // Exact, and not negative.
  [[nodiscard]] std::optional<Decimal> decimal(std::string_view key) const;
  [[nodiscard]] std::optional<std::chrono::milliseconds> duration(
      std::string_view key, std::chrono::milliseconds least = {},
      std::chrono::milliseconds most = text::kMaxDuration) const;
  // Names or numbers.
  [[nodiscard]] std::vector<uid_t> user_ids(std::string_view key) const;
  [[nodiscard]] std::vector<gid_t> group_ids(std::string_view key) const;

  template <class T>
  [[nodiscard]] T required(std::string_view key, std::optional<T> value) const {
    if (!value) fail(key, title_ + " needs " + std::string(key));
    return std::move(*value);
  }

  // "allot.toml:12": the key's line or, if it is absent, the table's.
  [[nodiscard]] std::string place(std::string_view key = {}) const;
  [[noreturn]] void fail(std::string_view key, const std::string& reason) const;

 private:
  [[nodiscard]] Section child(const toml::table& table, std::string_view key, bool is_one_of_many) const;
  [[nodiscard]] std::string path_to(std::string_view key) const;

  const toml::table* table_;
  std::string path_;   // "fleet.billing"
  std::string title_;  // "[[fleet.billing]]"
  std::string file_name_;
};

}  // namespace allot::config
