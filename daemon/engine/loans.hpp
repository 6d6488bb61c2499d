#pragma once

#include "daemon/engine/quotas.hpp"

namespace allot::engine {

class Loans {
 public:
  Loans(Context& /*context*/, Quotas& /*quotas*/) {}

  void on_answer(std::uint64_t ticket, const std::optional<lending::Grant>& grant);
  void nudge(std::string_view name);
  void nudge_all();
};

}  // namespace allot::engine
