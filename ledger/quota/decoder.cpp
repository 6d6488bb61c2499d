#include "ledger/quota/decoder.hpp"

#include <fmt/core.h>

#include "ledger/quota/field_reader.hpp"

namespace allot::ledger {
namespace {

using VisitEvent = absl::FunctionRef<void(const Event&)>;

// An event that is its tag and then its members.
Event plain_event(FieldReader& in, std::uint8_t tag) {
  if (tag >= std::variant_size_v<Event>) throw BadEvent(fmt::format("unknown event tag {}", tag));
  return boost::mp11::mp_with_index<std::variant_size_v<Event>>(tag, [&](auto index) -> Event {
    if constexpr (index <= wire::kTag<Ended>) {
      throw BadEvent(fmt::format("unknown event tag {}", tag));
    } else {
      std::variant_alternative_t<index, Event> event{};
      in.get(event);
      return event;
    }
  });
}

class Version2 {
 public:
  explicit Version2(FieldReader& in) : in_(in) {}

  void next(VisitEvent visit) {
    const std::uint8_t first = in_.byte();
    const std::uint8_t kind = first & wire::kKindMask;
    if (kind == 0) return visit(plain_event(in_, first));
    if ((first & wire::kNewTime) != 0) before_.time_ms += in_.difference();
    if (kind == wire::kConsumed) return visit(consumed(first));
    kind == wire::kReserved ? read_reserved(first) : read_ended(first);
    visit(kind == wire::kReserved ? reserved_ : ended_);
  }

 private:
  // Returns the part that stands for the quota.
  std::uint32_t item(RecordedItem& before) {
    const std::uint64_t quota = in_.number();
    if ((quota & 1) != 0) in_.get(before.amount);
    return static_cast<std::uint32_t>(quota >> 1);
  }

  Consumed consumed(std::uint8_t flags) {
    if ((flags & wire::kNewShapes) != 0) in_.get(before_.consumed.shape);
    before_.consumed.quota = item(before_.consumed);
    return {before_.time_ms, before_.consumed};
  }

  [[gnu::flatten]] void read_reserved(std::uint8_t flags) {
    if ((flags & wire::kNewSlot) != 0) before_.next_slot += static_cast<std::uint32_t>(in_.difference());
    if ((flags & wire::kNewGeneration) != 0)
      before_.generation += static_cast<std::uint32_t>(in_.difference());
    if ((flags & wire::kNewTerms) != 0) {
      in_.get(before_.ttl_ms);
      in_.get(before_.bound_session);
    }
    if ((flags & wire::kNewShapes) != 0) {
      before_.item_count = in_.count();
      for (RecordedItem& form : std::span(before_.items).first(before_.item_count)) in_.get(form.shape);
    }
    auto& event = std::get<Reserved>(reserved_);
    event.id = {before_.next_slot++, before_.generation, before_.time_ms};
    event.ttl_ms = before_.ttl_ms;
    event.bound_session = before_.bound_session;
    event.items.clear();
    event.key.reset();
    for (RecordedItem& form : std::span(before_.items).first(before_.item_count)) {
      std::uint32_t quota = item(form);
      if (!event.items.empty())
        quota = event.items.back().quota + (form.quota += quota >> 1 ^ (0 - (quota & 1)));
      event.items.push_back({quota, form.shape, form.amount});
    }
    if ((flags & wire::kKeyed) != 0) in_.get(event.key.emplace());
  }

  [[gnu::flatten]] void read_ended(std::uint8_t flags) {
    auto& event = std::get<Ended>(ended_);
    event.slot = before_.ended_slot += static_cast<std::uint32_t>(in_.difference());
    event.settlement = static_cast<SettlementKind>(flags & wire::kSettlementMask);
    event.time_ms = before_.time_ms;
    if (event.settlement > SettlementKind::committed) return event.used.clear();
    if (event.settlement == SettlementKind{}) event.settlement = SettlementKind::expired;
    if ((flags & wire::kNewShapes) != 0) before_.used_count = in_.count();
    event.used.resize(before_.used_count);
    for (std::uint64_t& used : event.used) in_.get(used);
  }

  FieldReader& in_;
  wire::CodecContext before_;
  // Filled in place, since they are large and most of a ledger.
  Event reserved_ = Reserved{};
  Event ended_ = Ended{};
};

// It wrote a reserve of one quota and the settlement that followed at once as one event, which is shown as
// the two.
class Version1 {
 public:
  explicit Version1(FieldReader& in) : in_(in) {}

  void next(VisitEvent visit) {
    const std::uint8_t first = in_.byte();
    if ((first & kPair) != 0) return pair(first, visit);
    if (first == wire::kTag<Reserved>) return visit(reserved());
    visit(first == wire::kTag<Ended> ? ended() : plain_event(in_, first));
  }

 private:
  static constexpr std::uint8_t kPair = 0x80;
  static constexpr std::uint8_t kNewQuota = 0x04;
  static constexpr std::uint8_t kNewSlot = 0x08;
  static constexpr std::uint8_t kNewGeneration = 0x10;
  static constexpr std::uint8_t kNewTimes = 0x20;
  static constexpr std::uint8_t kPartlyUsed = 0x40;

  Reserved reserved() {
    next_slot_ += static_cast<std::uint32_t>(in_.difference());
    generation_ += static_cast<std::uint32_t>(in_.difference());
    time_ms_ += in_.difference();
    Reserved event{.id = {next_slot_++, generation_, time_ms_}};
    in_.get(event.ttl_ms);
    in_.get(event.items);
    in_.get(event.key);
    in_.get(event.bound_session);
    return event;
  }

  Ended ended() {
    Ended event{.time_ms = time_ms_ += in_.difference()};
    in_.get(event.slot);
    in_.get(event.settlement);
    in_.get(event.used);
    return event;
  }

  void pair(std::uint8_t flags, VisitEvent visit) {
    if ((flags & kNewQuota) != 0) {
      const std::uint64_t target = in_.number();
      item_.quota = static_cast<std::uint32_t>(target >> 1);
      if ((target & 1) != 0) in_.get(item_.shape);
    }
    if ((flags & kNewSlot) != 0) next_slot_ += static_cast<std::uint32_t>(in_.difference());
    if ((flags & kNewGeneration) != 0) generation_ += static_cast<std::uint32_t>(in_.difference());
    std::uint64_t created_ms = time_ms_;
    if ((flags & kNewTimes) != 0) {
      created_ms += in_.difference();
      time_ms_ = created_ms + in_.difference();
      ttl_ms_ += in_.difference();
    }
    in_.get(item_.amount);
    Ended ended{next_slot_++, static_cast<SettlementKind>(flags & wire::kSettlementMask), time_ms_};
    if (ended.settlement == SettlementKind::committed)
      ended.used.push_back((flags & kPartlyUsed) != 0 ? in_.number() : item_.amount);
    visit(Reserved{.id = {ended.slot, generation_, created_ms}, .ttl_ms = ttl_ms_, .items = {item_}});
    visit(ended);
  }

  FieldReader& in_;
  std::uint32_t next_slot_ = 0;
  std::uint32_t generation_ = 0;
  std::uint64_t time_ms_ = 0;
  std::uint64_t ttl_ms_ = 0;
  RecordedItem item_{};
};

template <class Version>
void decode_as(FieldReader& in, VisitEvent visit) {
  for (Version events(in); !in.done();) events.next(visit);
}

}  // namespace

void decode(std::span<const std::byte> payload, VisitEvent visit) {
  const std::uint8_t version = FieldReader(payload, kEventsVersion).byte();
  if (version == 0 || version > kEventsVersion) {
    throw BadEvent(fmt::format("its events have version {}, and this program reads up to version {}", version,
                               kEventsVersion));
  }
  FieldReader in(payload.subspan(1), version);
  version == 1 ? decode_as<Version1>(in, visit) : decode_as<Version2>(in, visit);
}

}  // namespace allot::ledger
