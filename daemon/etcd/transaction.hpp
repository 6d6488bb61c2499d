// An etcd transaction in the JSON gateway's form. The gateway ignores a field that it does not know, so a
// misspelt compare would write unconditionally: every such name is spelt here, once.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace allot::fleet {

using Json = nlohmann::json;
using Revision = std::int64_t;
using LeaseId = std::int64_t;

struct KeyValue {
  std::string key;
  std::string value;
  Revision revision = 0;     // of its last change; zero if there is no such key
  std::int64_t version = 0;  // how often it has been put

  explicit operator bool() const { return revision != 0; }
  static KeyValue from(const Json& pair);
};

// Its steps run, all at once, if all of its conditions hold.
class Transaction {
 public:
  Transaction& if_revision(std::string_view key, Revision revision);
  // No key that starts with `prefix` has been put after that revision.
  Transaction& if_unchanged_since(std::string_view prefix, Revision revision);
  Transaction& if_absent(std::string_view key);
  Transaction& if_present(std::string_view key);
  Transaction& if_value(std::string_view key, std::string_view value);
  Transaction& if_version_at_least(std::string_view key, std::int64_t version);

  Transaction& get(std::string_view key);
  Transaction& get_at(std::string_view key, Revision revision);
  // Up to `limit` of the keys that start with `prefix`, from `from` on.
  Transaction& list(std::string_view prefix, std::string_view from, std::size_t limit);
  Transaction& count(std::string_view prefix);
  Transaction& put(std::string_view key, std::string_view value, LeaseId lease = 0);
  Transaction& erase(std::string_view key);
  Transaction& erase_all(std::string_view prefix);
  // A step with conditions of its own. No two steps may write the same key.
  Transaction& nest(const Transaction& inner);
  // Makes its conditions and steps this one's own.
  Transaction& merge(const Transaction& other);

  [[nodiscard]] std::size_t conditions() const { return conditions_.size(); }
  [[nodiscard]] std::size_t steps() const { return steps_.size(); }
  [[nodiscard]] bool writes() const { return writes_; }
  [[nodiscard]] std::string text() const;

 private:
  // As JSON text. Keys and values are base64, so nothing needs an escape.
  std::vector<std::string> conditions_;
  std::vector<std::string> steps_;
  bool writes_ = false;
};

struct StepResult {
  std::vector<KeyValue> items;
  std::int64_t count = 0;
  bool more = false;
  bool succeeded = false;  // of a nested transaction

  [[nodiscard]] KeyValue item() const { return items.empty() ? KeyValue() : items.front(); }
};

struct TransactionResult {
  bool succeeded = false;
  Revision revision = 0;  // the store's
  std::vector<StepResult> steps;

  static TransactionResult from(const Json& reply);
};

// The gateway writes a 64-bit number as a string, and leaves out one that is zero.
std::int64_t number_in(const Json& object, const char* name);
// It leaves out an empty array too.
const Json& array_in(const Json& object, const char* name);
// The members that select every key with this prefix.
Json prefix_range(std::string_view prefix);

}  // namespace allot::fleet
