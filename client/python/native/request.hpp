// A reserve or consume, apart from any Python object, so that it can run without the GIL.
#pragma once

#include <allot/allot.hpp>

#include <variant>
#include <vector>

namespace allot::python {

struct Item {
  std::variant<Quota, std::string> quota;
  std::uint64_t amount;
};

// Turns each name into a handle. It may attach, and so sleep.
inline std::vector<Demand> demands_of(const Client& client, std::span<Item> items) {
  std::vector<Demand> demands;
  demands.reserve(items.size());
  for (Item& item : items) {
    if (const auto* name = std::get_if<std::string>(&item.quota)) item.quota = client.quota(*name);
    demands.push_back({std::get<Quota>(item.quota), item.amount});
  }
  return demands;
}

enum class Intent { reserve, consume };

using Answer = std::variant<Refusal, Hold, Balance>;

template <class T>
Answer answer_of(Result<T>&& result) {
  return result ? Answer(*std::move(result)) : Answer(result.error());
}

inline Status status_of(const Answer& answer) {
  return std::holds_alternative<Refusal>(answer) ? std::get<Refusal>(answer).status : Status::ok;
}

inline Answer ask(const Client& client, std::span<const Demand> demands, const ReserveOptions& options,
                  Intent intent) {
  return intent == Intent::reserve ? answer_of(client.reserve(demands, options))
                                   : answer_of(client.consume(demands[0].quota, demands[0].amount, options));
}

}  // namespace allot::python
