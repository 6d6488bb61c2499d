// A call on the client library as a value, so that a command line or an HTTP request can stand for it.
#pragma once

#include <allot/allot.hpp>
#include <nlohmann/json.hpp>

#include <map>
#include <string>
#include <vector>

namespace allot::orders {

using Json = nlohmann::json;

// What a reserve asks for; or, with no names, what a commit or a report of progress says was used.
struct Call {
  std::vector<std::string> names;  // one that is given usage goes first
  std::vector<std::uint64_t> amounts;
  std::map<std::string, std::uint64_t> usage;
  std::map<std::string, std::string> dimensions;

  Result<Hold> reserve(const Client& client, const ReserveOptions& options) const;
  Result<Balance> consume(const Client& client, const ReserveOptions& options) const;
  // Throws Error for usage, and for a quota that is no capacity.
  Result<Balance> free(const Client& client, const ReserveOptions& options) const;
  Outcome commit(Hold& hold) const;
  Outcome progress(Hold& hold) const;
};

// `gate` is a consume that is answered before it is durable.
enum class Op : std::uint8_t { reserve, consume, gate, free, query, commit, progress, release, extend, show };

struct Order {
  Op op = Op::query;
  std::string id;  // of the hold, for the last five
  Call call;
  std::string key;
  std::int64_t ttl_ms = kDefaultTtl.count();
  std::int64_t wait_ms = 0;
  bool reserve_again = false;
  bool wants_fields = true;  // of a gate's grant
};

// Of a call's levels, the one that has the least left.
struct Tightest {
  bool is_known = false;
  std::uint64_t limit = 0;
  std::uint64_t remaining = 0;
  std::int64_t resets_at_ms = 0;  // zero: never
};

struct Answer {
  Json fields;  // as `allot --json` gives them; null for the grant of a consume or a free
  Tightest tightest;
  std::string grant;  // that grant's fields as a line of text, if they are wanted

  [[nodiscard]] std::string_view status() const {
    return fields.is_null() ? std::string_view("ok") : fields["status"].get_ref<const std::string&>();
  }
};

// Between allotd and `allot relay`, with a ticket that pairs them. The readers throw Json::exception.
std::string to_packet(std::uint64_t ticket, const Order& order);
std::string to_packet(std::uint64_t ticket, const Answer& answer);
std::pair<std::uint64_t, Order> order_in(std::string_view packet);
std::pair<std::uint64_t, Answer> answer_in(std::string_view packet);

}  // namespace allot::orders
