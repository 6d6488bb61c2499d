#include "daemon/engine/loans.hpp"

namespace allot::engine {

void Loans::on_answer(std::uint64_t, const std::optional<lending::Grant>&) {}
void Loans::nudge(std::string_view) {}
void Loans::nudge_all() {}

}  // namespace allot::engine
