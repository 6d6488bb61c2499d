#include "daemon/metering/queue/batch.hpp"

#include "base/text/printable.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace allot::metering {
namespace {

using billing::Verdict;

void append_result(std::string& out, const billing::Entry& entry) {
  out.append(R"({"status":")").append(to_text(entry.verdict)).append("\"");
  if (entry.fact.position != 0) out.append(R"(,"fact":")").append(entry.fact.text()).append("\"");
  if (const billing::Problem& problem = entry.event.problem) {
    out += fmt::format(R"(,"code":"{}","message":{})", problem.code,
                       json_string(text::printable(problem.message)));
    if (!entry.event.id.empty()) out.append(R"(,"id":)").append(json_string(entry.event.id));
  }
  if (!entry.set_aside.empty()) out += fmt::format(R"(,"set_aside":"{}")", entry.set_aside);
  out += '}';
}

}  // namespace

billing::Entry& Batch::add(std::string_view text) {
  thread_local billing::EventParser parser;
  return entries.emplace_back(billing::Entry{texts.emplace_back(text), parser.parse(text)});
}

void Batch::refuse(std::string_view status, std::string message) {
  refusal_status = status;
  refusal_message = std::move(message);
}

std::size_t Batch::count(Verdict verdict) const {
  return std::ranges::count(entries, verdict, &billing::Entry::verdict);
}

std::string_view Batch::status() const {
  if (!refusal_status.empty()) return refusal_status;
  for (const Verdict verdict :
       {Verdict::unavailable, Verdict::busy, Verdict::forbidden, Verdict::invalid, Verdict::conflict}) {
    if (count(verdict) != 0) return to_text(verdict);
  }
  return "ok";
}

std::string Batch::answer() const {
  std::string out = fmt::format(R"({{"status":"{}")", status());
  if (!refusal_status.empty()) return out + fmt::format(R"(,"message":{}}})", json_string(refusal_message));
  for (std::size_t verdict = 0; verdict < billing::kVerdictNames.size(); ++verdict) {
    out += fmt::format(R"(,"{}":{})", billing::kVerdictNames[verdict], count(static_cast<Verdict>(verdict)));
  }
  out += R"(,"results":[)";
  for (const billing::Entry& entry : entries) {
    if (&entry != &entries.front()) out += ',';
    append_result(out, entry);
  }
  return out + "]}";
}

}  // namespace allot::metering
