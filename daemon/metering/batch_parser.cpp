#include "daemon/metering/batch_parser.hpp"

#include "ledger/billing/stamp.hpp"
#include "ledger/text/printable.hpp"

#include <fmt/core.h>

namespace allot::metering {
namespace {

using billing::Splitter;

bool opens_array(std::string_view body) {
  const std::size_t first = body.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && body[first] == '[';
}

// A forbidden event is not stored at all: a dead letter would itself be a write to that tenant.
void check_reach(const config::Principal& producer, billing::Entry& entry) {
  billing::Event& event = entry.event;
  const auto forbid = [&](std::string_view what, std::string_view name) {
    entry.refuse(
        billing::Verdict::forbidden,
        {"forbidden", fmt::format("{} may not send for the {} {}", producer.name, what, text::quote(name))});
  };
  if (event.tenant.empty() && producer.tenants.size() == 1 && !producer.has_all_tenants()) {
    event.tenant = *producer.tenants.begin();  // It is a dead letter, and this is who can see it.
  }
  if (!event.tenant.empty() && !producer.has_tenant(event.tenant)) return forbid("tenant", event.tenant);
  if (!event.source.empty() && !producer.has_source(event.source)) return forbid("source", event.source);
  const bool operates = producer.has_scope(config::kOperateScope);
  if (event.forwarded) {
    if (!operates && !producer.sources.contains(billing::kFleetSource))
      forbid("source", billing::kFleetSource);
  } else if (event.source == billing::kLedgerSource && (event.corrects.empty() || !operates)) {
    forbid("source", event.source);
  }
}

}  // namespace

BatchParser::BatchParser(std::shared_ptr<Batch> batch, std::string body, Framing framing)
    : batch_(std::move(batch)),
      body_(std::move(body)),
      framing_(framing),
      splitter_(framing == Framing::array ? Splitter::Layout::array : Splitter::Layout::lines,
                [this](std::string_view text, std::uint64_t) { add(text); }) {}

bool BatchParser::advance(std::size_t bytes) {
  if (framing_ == Framing::single) {
    add(std::string_view(body_).substr(0, billing::kMaxEventBytes + 1));
    return true;
  }
  if (framing_ == Framing::array && offset_ == 0 && !opens_array(body_)) {
    batch_->refuse("invalid", "a batch is a JSON array of events");
    return true;
  }
  splitter_.feed(std::string_view(body_).substr(offset_, bytes));
  offset_ += bytes;
  if (offset_ < body_.size() && !batch_->too_large) return false;
  if (!splitter_.finish())
    batch_->refuse("invalid", "the batch's array does not end; check its brackets and quotes");
  if (batch_->too_large)
    batch_->refuse("invalid", fmt::format("the batch is over the limit of {} events", kMaxBatchEvents));
  return true;
}

void BatchParser::add(std::string_view text) {
  batch_->too_large = batch_->entries.size() == kMaxBatchEvents;
  if (!batch_->too_large) check_reach(*batch_->producer, batch_->add(text));
}

}  // namespace allot::metering
