// A reserve or consume, apart from any Python object, so that it can run without the GIL.
#pragma once

#include <allot/allot.hpp>
#include <boost/container/static_vector.hpp>

#include <variant>

namespace allot::python {

struct NamedAmount {
  std::variant<const Quota*, Quota, std::string> quota;  // copying a Quota costs a cache miss
  std::uint64_t amount;
};

template <class Value>
using Named = boost::container::static_vector<std::pair<std::string, Value>, kMaxQuotasPerReserve>;

// Views of those, as the client takes them.
template <class View, class Value>
struct Views : boost::container::static_vector<View, kMaxQuotasPerReserve> {
  explicit Views(const Named<Value>& named) {
    for (const auto& [name, value] : named) this->push_back({name, value});
  }
  [[nodiscard]] List<View> list() const { return std::span(this->data(), this->size()); }
};
using Quantities = Views<Quantity, std::uint64_t>;

struct Items : boost::container::static_vector<NamedAmount, kMaxQuotasPerReserve> {
  Named<std::uint64_t> usage;  // of the first, in place of its amount
  Named<std::string> dimensions;
};
using Demands = boost::container::static_vector<Demand, kMaxQuotasPerReserve>;

// Turns each name into a handle. It may attach, and so sleep.
inline Demands demands_of(const Client& client, Items& items) {
  Demands demands;
  for (NamedAmount& item : items) {
    if (const auto* name = std::get_if<std::string>(&item.quota)) item.quota = client.quota(*name);
    const auto* const borrowed = std::get_if<const Quota*>(&item.quota);
    demands.push_back({borrowed != nullptr ? **borrowed : std::get<Quota>(item.quota), item.amount});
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
  if (!items.usage.empty()) {
    const Quantities usage(items.usage);
    const Views<Dimension, std::string> dimensions(items.dimensions);
    return intent == MethodIntent::reserve
               ? answer_of(client.reserve_usage(demands[0].quota, usage.list(), dimensions.list(),
                                                std::span(demands.data(), demands.size()).subspan(1),
                                                options))
               : answer_of(client.consume_usage(demands[0].quota, usage.list(), dimensions.list(), options));
  }
  return intent == MethodIntent::reserve
             ? answer_of(client.reserve(std::span(demands.data(), demands.size()), options))
             : answer_of(client.consume(demands[0].quota, demands[0].amount, options));
}

}  // namespace allot::python
