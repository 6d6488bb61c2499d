#include "daemon/etcd/transaction.hpp"

#include <absl/strings/escaping.h>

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
  conditions_.push_back({{"key", to_base64(key)},
                         {"target", "MOD"},
                         {"result", "EQUAL"},
                         {"mod_revision", std::to_string(revision)}});
  return *this;
}

Transaction& Transaction::if_value(std::string_view key, std::string_view value) {
  conditions_.push_back(
      {{"key", to_base64(key)}, {"target", "VALUE"}, {"result", "EQUAL"}, {"value", to_base64(value)}});
  return *this;
}

Transaction& Transaction::if_version_at_least(std::string_view key, std::int64_t version) {
  conditions_.push_back({{"key", to_base64(key)},
                         {"target", "VERSION"},
                         {"result", "GREATER"},
                         {"version", std::to_string(version - 1)}});
  return *this;
}

Transaction& Transaction::get(std::string_view key) {
  steps_.emplace_back()["request_range"]["key"] = to_base64(key);
  return *this;
}

Transaction& Transaction::get_at(std::string_view key, Revision revision) {
  get(key).steps_.back()["request_range"]["revision"] = std::to_string(revision);
  return *this;
}

Transaction& Transaction::list(std::string_view prefix, std::string_view from, std::size_t limit) {
  Json& range = steps_.emplace_back()["request_range"] = prefix_range(prefix);
  range["key"] = to_base64(std::max(prefix, from));
  range["limit"] = std::to_string(limit);
  return *this;
}

Transaction& Transaction::count(std::string_view prefix) {
  (steps_.emplace_back()["request_range"] = prefix_range(prefix))["count_only"] = true;
  return *this;
}

Transaction& Transaction::put(std::string_view key, std::string_view value, LeaseId lease) {
  steps_.emplace_back()["request_put"] = {
      {"key", to_base64(key)}, {"value", to_base64(value)}, {"lease", std::to_string(lease)}};
  writes_ = true;
  return *this;
}

Transaction& Transaction::erase(std::string_view key) {
  steps_.emplace_back()["request_delete_range"]["key"] = to_base64(key);
  writes_ = true;
  return *this;
}

Transaction& Transaction::erase_all(std::string_view prefix) {
  steps_.emplace_back()["request_delete_range"] = prefix_range(prefix);
  writes_ = true;
  return *this;
}

Transaction& Transaction::nest(const Transaction& inner) {
  steps_.emplace_back()["request_txn"] = inner.json();
  writes_ |= inner.writes_;
  return *this;
}

// A lost compare is HTTP 200 with no `succeeded`.
TransactionResult TransactionResult::from(const Json& reply) {
  TransactionResult result{reply.value("succeeded", false), number_in(reply.at("header"), "revision")};
  for (const Json& response : reply.value("responses", Json::array())) {
    const Json& body = response.front();
    StepResult& step = result.steps.emplace_back(StepResult{.count = number_in(body, "count"),
                                                            .more = body.value("more", false),
                                                            .succeeded = body.value("succeeded", false)});
    for (const Json& pair : body.value("kvs", Json::array())) step.items.push_back(KeyValue::from(pair));
  }
  return result;
}

}  // namespace allot::fleet
