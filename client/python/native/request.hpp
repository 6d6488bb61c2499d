// A reserve or consume, apart from any Python object, so that it can run without the GIL.
#pragma once

#include <allot/allot.hpp>
#include <boost/container/static_vector.hpp>

#include <variant>

namespace allot::python {

struct NamedAmount {
  std::variant<Quota, std::string> quota;
  std::uint64_t amount;
};

using Items = boost::container::static_vector<NamedAmount, kMaxQuotasPerReserve>;
using Demands = boost::container::static_vector<Demand, kMaxQuotasPerReserve>;

// Turns each name into a handle. It may attach, and so sleep.
inline Demands demands_of(const Client& client, Items& items) {
  Demands demands;
  for (NamedAmount& item : items) {
    if (const auto* name = std::get_if<std::string>(&item.quota)) item.quota = client.quota(*name);
    demands.push_back({std::get<Quota>(item.quota), item.amount});
  }
  return demands;
}

enum class MethodIntent { reserve, consume };

using Answer = std::variant<Refusal, Hold, Balance>;

template <class T>
Answer answer_of(Result<T>&& result) {
  return result ? Answer(*std::move(result)) : Answer(result.error());
}

inline Status status_of(const Answer& answer) {
  return std::holds_alternative<Refusal>(answer) ? std::get<Refusal>(answer).status : Status::ok;
}

inline Answer ask(const Client& client, Items& items, const ReserveOptions& options, MethodIntent intent) {
  const Demands demands = demands_of(client, items);
  return intent == MethodIntent::reserve
             ? answer_of(client.reserve(std::span(demands.data(), demands.size()), options))
             : answer_of(client.consume(demands[0].quota, demands[0].amount, options));
}

}  // namespace allot::python
