#include "ledger/quota/encoder.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace allot::ledger {
namespace {

std::uint64_t zigzag(std::int64_t value) {
  return static_cast<std::uint64_t>(value) << 1 ^ static_cast<std::uint64_t>(value >> 63);
}

}  // namespace

// Writes one event through a pointer of its own, which the compiler can keep in a register.
class Encoder::Writer {
 public:
  explicit Writer(Encoder& encoder) : encoder_(encoder), next_(encoder.room(kMaxBytesBesideText)) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() { encoder_.size_ = next_ - encoder_.bytes_.data(); }

  template <class T>
  void put(const T& value) {
    if constexpr (std::is_same_v<T, Hash> || std::is_same_v<T, RecordedKey>) {
      put_bytes(&value, sizeof value);
    } else if constexpr (std::is_signed_v<T>) {
      put_number(zigzag(value));
    } else if constexpr (std::is_unsigned_v<T> || std::is_enum_v<T>) {
      put_number(static_cast<std::uint64_t>(value));
    } else if constexpr (requires { value.size(); }) {
      if (value.size() > kMaxItems) throw BadEvent("a list is too long for an event");
      put(value.size());
      for (const auto& element : value) put(element);
    } else {
      wire::for_each_field(value, [this](const auto& field) { this->put(field); });
    }
  }
  void put(const std::string& text) {
    put(text.size());
    encoder_.size_ = next_ - encoder_.bytes_.data();
    next_ = encoder_.room(text.size() + kMaxBytesBesideText);
    put_bytes(text.data(), text.size());
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }

  // The first byte of an event whose flags are known only once its fields are written.
  std::uint8_t* put_flags_later() { return next_++; }
  // Each returns its flag if it wrote anything.
  unsigned put_time(std::uint64_t time_ms) {
    const std::uint64_t before_ms = std::exchange(encoder_.context_.time_ms, time_ms);
    return put_if_changed(static_cast<std::int64_t>(time_ms - before_ms), wire::kNewTime);
  }
  unsigned put_if_changed(std::int64_t difference, unsigned flag) {
    if (difference == 0) return 0;
    put(difference);
    return flag;
  }
  // The quota's lowest bit says whether an amount follows.
  void put_item(std::uint64_t quota, std::uint64_t amount, RecordedItem& before) {
    if (amount == before.amount) return put_number(quota << 1);
    put_number(quota << 1 | 1);
    put_number(before.amount = amount);
  }

 private:
  // The longest is a Charged: four numbers of up to ten bytes for each item, and a few more.
  static constexpr std::size_t kMaxBytesBesideText = 10 * (4 * kMaxItems + 16);

  // LEB128. It may write one byte past its end.
  void put_number(std::uint64_t value) {
    if (value < 0x80) {
      *next_++ = static_cast<std::uint8_t>(value);
      return;
    }
    for (; value >= 1 << 21; value >>= 7) *next_++ = static_cast<std::uint8_t>(value | 0x80);
    // No branch between two bytes and three: amounts and quotas vary too much to predict.
    const auto three_bytes = static_cast<unsigned>(value >= 1 << 14);
    next_[0] = static_cast<std::uint8_t>(value | 0x80);
    next_[1] = static_cast<std::uint8_t>(value >> 7 | three_bytes << 7);
    next_[2] = static_cast<std::uint8_t>(value >> 14);
    next_ += 2 + three_bytes;
  }
  void put_bytes(const void* bytes, std::size_t count) {
    std::memcpy(next_, bytes, count);
    next_ += count;
  }

  Encoder& encoder_;
  std::uint8_t* next_;
};

void Encoder::clear() {
  size_ = 0;
  context_ = {};
  Writer(*this).put(kEventsVersion);
}

[[gnu::flatten]] void Encoder::add(const Consumed& event) {
  Writer writer(*this);
  std::uint8_t* const first = writer.put_flags_later();
  unsigned flags = wire::kConsumed | writer.put_time(event.time_ms);
  if (std::exchange(context_.consumed.shape, event.item.shape) != event.item.shape) {
    flags |= wire::kNewShapes;
    writer.put(event.item.shape);
  }
  writer.put_item(event.item.quota, event.item.amount, context_.consumed);
  *first = static_cast<std::uint8_t>(flags);
}

[[gnu::flatten]] void Encoder::add(const Reserved& event) {
  Writer writer(*this);
  wire::CodecContext& before = context_;
  std::uint8_t* const first = writer.put_flags_later();
  unsigned flags = wire::kReserved | writer.put_time(event.id.created_ms);
  const std::uint32_t slots_skipped = event.id.slot - std::exchange(before.next_slot, event.id.slot + 1);
  flags |= writer.put_if_changed(static_cast<std::int32_t>(slots_skipped), wire::kNewSlot);
  const std::uint32_t generations =
      event.id.generation - std::exchange(before.generation, event.id.generation);
  flags |= writer.put_if_changed(static_cast<std::int32_t>(generations), wire::kNewGeneration);
  if (event.ttl_ms != before.ttl_ms || event.bound_session != before.bound_session) {
    flags |= wire::kNewTerms;
    writer.put(before.ttl_ms = event.ttl_ms);
    writer.put(before.bound_session = event.bound_session);
  }
  const std::span<const RecordedItem> items(event.items.data(), event.items.size());
  if (!std::ranges::equal(items, std::span(before.items).first(before.item_count), {}, &RecordedItem::shape,
                          &RecordedItem::shape)) {
    flags |= wire::kNewShapes;
    writer.put(before.item_count = static_cast<std::uint32_t>(items.size()));
    for (std::size_t at = 0; at < items.size(); ++at) writer.put(before.items[at].shape = items[at].shape);
  }
  if (!items.empty()) writer.put_item(items[0].quota, items[0].amount, before.items[0]);
  for (std::size_t at = 1; at < items.size(); ++at) {
    const std::uint32_t distance = items[at].quota - items[at - 1].quota;
    const auto change = static_cast<std::int32_t>(distance - std::exchange(before.items[at].quota, distance));
    writer.put_item(zigzag(change), items[at].amount, before.items[at]);
  }
  if (event.key) {
    flags |= wire::kKeyed;
    writer.put(*event.key);
  }
  *first = static_cast<std::uint8_t>(flags);
}

[[gnu::flatten]] void Encoder::add(const Ended& event) {
  Writer writer(*this);
  std::uint8_t* const first = writer.put_flags_later();
  const bool has_progress = event.settlement == SettlementKind::expired && !event.used.empty();
  unsigned flags = wire::kEnded | (has_progress ? 0 : static_cast<unsigned>(event.settlement)) |
                   writer.put_time(event.time_ms);
  writer.put(static_cast<std::int32_t>(event.slot - std::exchange(context_.ended_slot, event.slot)));
  if (event.settlement == SettlementKind::committed || has_progress) {
    if (event.used.size() != context_.used_count) {
      flags |= wire::kNewShapes;
      writer.put(context_.used_count = static_cast<std::uint32_t>(event.used.size()));
    }
    for (const std::uint64_t used : event.used) writer.put(used);
  }
  *first = static_cast<std::uint8_t>(flags);
}

void Encoder::add(const Event& event) {
  std::visit(Overloaded{
                 [this](const Consumed& consumed) { add(consumed); },
                 [this](const Reserved& reserved) { add(reserved); },
                 [this](const Ended& ended) { add(ended); },
                 [this]<class T>(const T& plain) {
                   Writer writer(*this);
                   writer.put(wire::kTag<T>);
                   writer.put(plain);
                 },
             },
             event);
}

}  // namespace allot::ledger
