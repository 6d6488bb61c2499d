// The C functions for usage events.
#include "client/c/boundary.hpp"

#include <allot/metering.hpp>

struct allot_producer {
  allot::Producer producer;
};

struct allot_receipts {
  explicit allot_receipts(std::vector<allot::Receipt> given) : texts(std::move(given)) {
    views.reserve(texts.size());
    for (const allot::Receipt& text : texts) {
      views.push_back({static_cast<allot_verdict>(text.verdict), text.fact.c_str(), text.code.c_str(),
                       text.message.c_str(), text.set_aside.c_str()});
    }
  }

  std::vector<allot::Receipt> texts;
  std::vector<allot_receipt> views;
};

namespace allot::c {
namespace {

static_assert(ALLOT_VERDICT_UNAVAILABLE == static_cast<int>(Receipt::Verdict::unavailable));

UsageEvent event_of(const allot_event& given) {
  require(given.time_ns != 0, "an event's `time_ns` is not set");
  require(given.dimensions != nullptr || given.dimension_count == 0, "an event's `dimensions` is NULL");
  UsageEvent event{.tenant = text_or_empty(given.tenant),
                   .meter = text_or_empty(given.meter),
                   .source = text_or_empty(given.source),
                   .id = text_or_empty(given.id),
                   .time = std::chrono::system_clock::time_point(std::chrono::nanoseconds(given.time_ns)),
                   .quantity = text_or_empty(given.quantity),
                   .corrects = text_or_empty(given.corrects),
                   .reason = text_or_empty(given.reason)};
  for (const allot_dimension& dimension : std::span(given.dimensions, given.dimension_count)) {
    require(dimension.name != nullptr && dimension.value != nullptr, "a dimension's name or value is NULL");
    require(event.dimensions.emplace(dimension.name, dimension.value).second, "a dimension is given twice");
  }
  return event;
}

void check_batch(const allot_producer* producer, bool has_events, allot_receipts** receipts) {
  require(receipts != nullptr, "`receipts` is NULL");
  *receipts = nullptr;
  require(producer != nullptr && has_events, "`producer` or `events` is NULL");
}

}  // namespace
}  // namespace allot::c

using namespace allot;
using namespace allot::c;

const char* allot_verdict_name(allot_verdict verdict) {
  if (verdict > ALLOT_VERDICT_UNAVAILABLE) return "unknown";
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it views a literal.
  return to_string(static_cast<Receipt::Verdict>(verdict)).data();
}

allot_status allot_producer_open(const allot_producer_options* given, allot_producer** producer) {
  return guarded([&] {
    require(producer != nullptr, "`producer` is NULL");
    *producer = nullptr;
    const allot_producer_options options = checked_struct(given);
    require(options.timeout_ms >= 0, "`timeout_ms` is negative");
    const std::string socket = text_or_empty(options.socket);
    *producer = new allot_producer{options.timeout_ms == 0
                                       ? Producer(socket)
                                       : Producer(socket, std::chrono::milliseconds(options.timeout_ms))};
  });
}

void allot_producer_close(allot_producer* producer) { delete producer; }

allot_status allot_send(const allot_producer* producer, const allot_event* events, size_t count,
                        allot_receipts** receipts) {
  return guarded([&] {
    check_batch(producer, events != nullptr || count == 0, receipts);
    std::vector<UsageEvent> batch(count);
    for (std::size_t index = 0; index < count; ++index) {
      // The array's stride is the caller's idea of the struct.
      const auto* event =
          reinterpret_cast<const allot_event*>(reinterpret_cast<const char*>(events) + index * events->size);
      require(event->size == events->size, "the events differ in `size`");
      batch[index] = event_of(checked_struct(event));
    }
    *receipts = new allot_receipts(producer->producer.send(batch));
  });
}

allot_status allot_send_json(const allot_producer* producer, const char* const* events, size_t count,
                             allot_receipts** receipts) {
  return guarded([&] {
    check_batch(producer, events != nullptr || count == 0, receipts);
    require(std::find(events, events + count, nullptr) == events + count, "an event is NULL");
    *receipts =
        new allot_receipts(producer->producer.send_json(std::vector<std::string>(events, events + count)));
  });
}

const allot_receipt* allot_receipts_get(const allot_receipts* receipts, size_t index) {
  return receipts != nullptr && index < receipts->views.size() ? &receipts->views[index] : nullptr;
}

void allot_receipts_free(allot_receipts* receipts) { delete receipts; }
