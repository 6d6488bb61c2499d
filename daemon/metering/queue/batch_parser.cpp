#include "daemon/metering/queue/batch_parser.hpp"

#include "base/text/bad_input.hpp"
#include "base/text/printable.hpp"
#include "billing/pricing/stamp.hpp"

#include <fmt/core.h>

namespace allot::metering {
namespace {

using billing::Splitter;

// A forbidden event is not stored at all: a dead letter would itself be a write to that tenant.
void check_reach(const config::Principal& producer, billing::Entry& entry) {
  billing::Event& event = entry.event;
  if (event.tenant.empty() && producer.tenants.size() == 1 && !producer.has_all_tenants()) {
    event.tenant = *producer.tenants.begin();  // It is a dead letter, and this is who can see it.
  }
  if (std::optional<std::string> problem = out_of_reach(producer, event))
    entry.refuse(billing::Verdict::forbidden, {"forbidden", std::move(*problem)});
}

}  // namespace

std::optional<std::string> out_of_reach(const config::Principal& producer, const billing::Event& event) {
  const auto forbid = [&](std::string_view what, std::string_view name) {
    return fmt::format("{} may not send for the {} {}", producer.name, what, text::quote(name));
  };
  if (!event.tenant.empty() && !producer.has_tenant(event.tenant)) return forbid("tenant", event.tenant);
  if (!event.source.empty() && !producer.has_source(event.source)) return forbid("source", event.source);
  const bool operates = producer.has_scope(config::kOperateScope);
  if (event.forwarded) {
    if (!operates && !producer.sources.contains(billing::kFleetSource))
      return forbid("source", billing::kFleetSource);
  } else if (event.source == billing::kLedgerSource && (event.corrects.empty() || !operates)) {
    return forbid("source", event.source);
  }
  return std::nullopt;
}

BatchParser::BatchParser(std::shared_ptr<Batch> batch, Body body)
    : batch_(std::move(batch)),
      body_(std::move(body)),
      unread_(body_.bytes),
      must_open_array_(body_.framing == Framing::array),
      splitter_(must_open_array_ ? Splitter::Layout::array : Splitter::Layout::lines,
                [this](std::string_view text, std::uint64_t) { add(text); }) {
  if (body_.gzipped) gunzip_.emplace();
}

bool BatchParser::advance(std::size_t bytes) try {
  if (body_.framing == Framing::single) {
    add(unread_.substr(0, billing::kMaxEventBytes + 1));
    return true;
  }
  if (feed(bytes)) return false;
  if (must_open_array_) throw text::BadInput("a batch is a JSON array of events");
  if (!splitter_.finish())
    throw text::BadInput("the batch's array does not end; check its brackets and quotes");
  return true;
} catch (const text::BadInput& error) {
  batch_->refuse("invalid", error.what());
  return true;
}

// Returns whether to go on.
bool BatchParser::feed(std::size_t bytes) {
  std::string_view piece = unread_.substr(0, bytes);
  if (gunzip_) {
    unpacked_.resize(bytes);
    std::string_view packed = piece;
    const std::size_t offered = packed.size();
    piece = gunzip_->unpack(packed, unpacked_);
    unread_.remove_prefix(offered - packed.size());
  } else {
    unread_.remove_prefix(piece.size());
  }
  fed_bytes_ += piece.size();
  if (fed_bytes_ > kMaxBatchBytes) {
    batch_->too_large = true;
    throw text::BadInput(fmt::format("the batch unpacks to more than the limit of {} bytes", kMaxBatchBytes));
  }
  if (const std::size_t first = piece.find_first_not_of(" \t\r\n");
      must_open_array_ && first != std::string_view::npos) {
    if (piece[first] != '[') return false;
    must_open_array_ = false;
  }
  splitter_.feed(piece);
  if (!unread_.empty() || (gunzip_ && piece.size() == bytes)) return true;
  if (gunzip_) gunzip_->finish();
  return false;
}

void BatchParser::add(std::string_view text) {
  if (batch_->entries.size() == kMaxBatchEvents) {
    batch_->too_large = true;
    throw text::BadInput(fmt::format("the batch is over the limit of {} events", kMaxBatchEvents));
  }
  check_reach(*batch_->producer, batch_->add(text));
}

}  // namespace allot::metering
