#include "daemon/etcd/transaction.hpp"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

namespace allot::fleet {
namespace {

std::string to_base64(std::string_view bytes) { return absl::Base64Escape({bytes.data(), bytes.size()}); }

std::string bytes_in(const Json& object, const char* name) {
  std::string bytes;
  if (!absl::Base64Unescape(object.value(name, ""), &bytes))
    throw std::runtime_error("etcd's answer has bytes that are not base64");
  return bytes;
}

}  // namespace

const Json& array_in(const Json& object, const char* name) {
  static const Json kEmpty = Json::array();
  const auto found = object.find(name);
  return found != object.end() ? *found : kEmpty;
}

std::int64_t number_in(const Json& object, const char* name) { return std::stoll(object.value(name, "0")); }

Json prefix_range(std::string_view prefix) {
  std::string end(prefix);
  ++end.back();  // each prefix ends with a slash
  return {{"key", to_base64(prefix)}, {"range_end", to_base64(end)}};
}

KeyValue KeyValue::from(const Json& pair) {
  return {bytes_in(pair, "key"), bytes_in(pair, "value"), number_in(pair, "mod_revision"),
          number_in(pair, "version")};
}

Transaction& Transaction::if_revision(std::string_view key, Revision revision) {
  conditions_.push_back(fmt::format(R"({{"key":"{}","target":"MOD","result":"EQUAL","mod_revision":"{}"}})",
                                    to_base64(key), revision));
  return *this;
}

Transaction& Transaction::if_unchanged_since(std::string_view prefix, Revision revision) {
  Json range = prefix_range(prefix);
  range.update({{"target", "MOD"}, {"result", "LESS"}, {"mod_revision", std::to_string(revision + 1)}});
  conditions_.push_back(range.dump());
  return *this;
}

// The defaults are VERSION, EQUAL and zero, and each field that is spelt out costs the gateway time.
Transaction& Transaction::if_absent(std::string_view key) {
  conditions_.push_back(fmt::format(R"({{"key":"{}"}})", to_base64(key)));
  return *this;
}

Transaction& Transaction::if_present(std::string_view key) {
  conditions_.push_back(fmt::format(R"({{"key":"{}","result":"GREATER"}})", to_base64(key)));
  return *this;
}

Transaction& Transaction::if_value(std::string_view key, std::string_view value) {
  conditions_.push_back(fmt::format(R"({{"key":"{}","target":"VALUE","result":"EQUAL","value":"{}"}})",
                                    to_base64(key), to_base64(value)));
  return *this;
}

Transaction& Transaction::if_version_at_least(std::string_view key, std::int64_t version) {
  conditions_.push_back(fmt::format(R"({{"key":"{}","target":"VERSION","result":"GREATER","version":"{}"}})",
                                    to_base64(key), version - 1));
  return *this;
}

Transaction& Transaction::get(std::string_view key) {
  steps_.push_back(fmt::format(R"({{"request_range":{{"key":"{}"}}}})", to_base64(key)));
  return *this;
}

Transaction& Transaction::get_at(std::string_view key, Revision revision) {
  steps_.push_back(
      fmt::format(R"({{"request_range":{{"key":"{}","revision":"{}"}}}})", to_base64(key), revision));
  return *this;
}

Transaction& Transaction::list(std::string_view prefix, std::string_view from, std::size_t limit) {
  Json range = prefix_range(prefix);
  range["key"] = to_base64(std::max(prefix, from));
  range["limit"] = std::to_string(limit);
  steps_.push_back(fmt::format(R"({{"request_range":{}}})", range.dump()));
  return *this;
}

Transaction& Transaction::count(std::string_view prefix) {
  Json range = prefix_range(prefix);
  range["count_only"] = true;
  steps_.push_back(fmt::format(R"({{"request_range":{}}})", range.dump()));
  return *this;
}

Transaction& Transaction::put(std::string_view key, std::string_view value, LeaseId lease) {
  steps_.push_back(fmt::format(R"({{"request_put":{{"key":"{}","value":"{}"{}}}}})", to_base64(key),
                               to_base64(value), lease != 0 ? fmt::format(R"(,"lease":"{}")", lease) : ""));
  writes_ = true;
  return *this;
}

Transaction& Transaction::erase(std::string_view key) {
  steps_.push_back(fmt::format(R"({{"request_delete_range":{{"key":"{}"}}}})", to_base64(key)));
  writes_ = true;
  return *this;
}

Transaction& Transaction::erase_all(std::string_view prefix) {
  steps_.push_back(fmt::format(R"({{"request_delete_range":{}}})", prefix_range(prefix).dump()));
  writes_ = true;
  return *this;
}

Transaction& Transaction::nest(const Transaction& inner) {
  steps_.push_back(fmt::format(R"({{"request_txn":{}}})", inner.text()));
  writes_ |= inner.writes_;
  return *this;
}

Transaction& Transaction::merge(const Transaction& other) {
  conditions_.insert(conditions_.end(), other.conditions_.begin(), other.conditions_.end());
  steps_.insert(steps_.end(), other.steps_.begin(), other.steps_.end());
  writes_ |= other.writes_;
  return *this;
}

std::string Transaction::text() const {
  return fmt::format(R"({{"compare":[{}],"success":[{}]}})", fmt::join(conditions_, ","),
                     fmt::join(steps_, ","));
}

// A lost compare is HTTP 200 with no `succeeded`.
TransactionResult TransactionResult::from(const Json& reply) {
  TransactionResult result{reply.value("succeeded", false), number_in(reply.at("header"), "revision")};
  for (const Json& response : array_in(reply, "responses")) {
    const Json& body = response.front();
    StepResult& step = result.steps.emplace_back(StepResult{.count = number_in(body, "count"),
                                                            .more = body.value("more", false),
                                                            .succeeded = body.value("succeeded", false)});
    for (const Json& pair : array_in(body, "kvs")) step.items.push_back(KeyValue::from(pair));
  }
  return result;
}

}  // namespace allot::fleet
