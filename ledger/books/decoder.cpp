#include "ledger/books/decoder.hpp"

#include <fmt/core.h>

#include <cstring>
#include <limits>

#include "ledger/books/wire.hpp"

namespace allot::ledger {
namespace {

class PayloadReader {
 public:
  explicit PayloadReader(std::span<const std::byte> bytes) : left_(bytes) {}

  [[nodiscard]] bool done() const { return left_.empty(); }
  std::uint8_t byte() { return static_cast<std::uint8_t>(take(1)[0]); }

  Event next() {
    const std::uint8_t tag = byte();
    if ((tag & wire::kSettled) != 0) return settled(tag);
    if (tag == wire::kTag<Settled> || tag >= std::variant_size_v<Event>)
      throw BadEvent(fmt::format("unknown event tag {}", tag));
    return boost::mp11::mp_with_index<std::variant_size_v<Event>>(tag, [this](auto index) {
      std::variant_alternative_t<index, Event> event{};
      this->get_event(event);
      return Event(std::move(event));
    });
  }

 private:
  std::span<const std::byte> take(std::size_t count) {
    if (count > left_.size()) throw BadEvent("an event runs past the end of its frame");
    return std::exchange(left_, left_.subspan(count)).first(count);
  }

  template <class T = std::uint64_t>
  T number() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const std::uint8_t part = byte();
      value |= std::uint64_t{part & 0x7fU} << shift;
      if (part >= 0x80) continue;
      if (value > std::numeric_limits<T>::max()) break;
      return static_cast<T>(value);
    }
    throw BadEvent("a number is too large for its field");
  }

  // A signed number, as the unsigned one that wraps to the same sum.
  std::uint64_t difference() {
    const std::uint64_t zigzag = number();
    return zigzag >> 1 ^ (0 - (zigzag & 1));
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_same_v<T, Hash>) {
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
    } else if constexpr (std::is_signed_v<T>) {
      value = static_cast<T>(difference());
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(number<std::underlying_type_t<T>>());
    } else if constexpr (std::is_unsigned_v<T>) {
      value = number<T>();
    } else {
      wire::for_each_field(value, [this](auto& field) { this->get(field); });
    }
  }
  void get(std::string& text) {
    const std::span<const std::byte> bytes = take(number());
    text.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  template <class T>
  void get(std::optional<T>& value) {
    if (number<bool>()) get(value.emplace());
  }
  template <class T, std::size_t N>
  void get(absl::InlinedVector<T, N>& values) {
    const std::uint64_t count = number();
    if (count > kMaxItems) throw BadEvent("a reservation has too many quotas");
    values.resize(count);
    for (T& value : values) get(value);
  }

  template <class T>
  void get_event(T& event) {
    if constexpr (std::is_same_v<T, Reserved>) {
      context_.next_slot += static_cast<std::uint32_t>(difference());
      context_.generation += static_cast<std::uint32_t>(difference());
      context_.time_ms += difference();
      event.id = {context_.next_slot++, context_.generation, context_.time_ms};
    } else if constexpr (std::is_same_v<T, Ended>) {
      event.time_ms = context_.time_ms += difference();
    }
    if constexpr (!std::is_same_v<T, Settled>) get(event);
  }

  Settled settled(std::uint8_t flags) {
    if ((flags & wire::kNewQuota) != 0) {
      const std::uint64_t target = number();
      context_.quota = static_cast<std::uint32_t>(target >> 1);
      if ((target & 1) != 0) get(context_.shape);
    }
    if ((flags & wire::kNewSlot) != 0) context_.next_slot += static_cast<std::uint32_t>(difference());
    if ((flags & wire::kNewGeneration) != 0) context_.generation += static_cast<std::uint32_t>(difference());
    std::uint64_t created_ms = context_.time_ms;
    if ((flags & wire::kNewTimes) != 0) {
      created_ms += difference();
      context_.time_ms = created_ms + difference();
      context_.ttl_ms += difference();
    }
    Settled event{.id = {context_.next_slot++, context_.generation, created_ms},
                  .ttl_ms = context_.ttl_ms,
                  .item = {context_.quota, context_.shape, number()},
                  .ending = static_cast<Ending>(flags & wire::kEndingMask),
                  .ended_ms = context_.time_ms};
    if (event.ending == Ending::committed)
      event.used = (flags & wire::kPartlyUsed) != 0 ? number() : event.item.amount;
    return event;
  }

  std::span<const std::byte> left_;
  wire::Context context_;
};

}  // namespace

void decode(std::span<const std::byte> payload, absl::FunctionRef<void(const Event&)> visit) {
  PayloadReader reader(payload);
  if (const std::uint8_t version = reader.byte(); version != kEventsVersion) {
    throw BadEvent(fmt::format("its events have version {}, and this program reads version {}", version,
                               kEventsVersion));
  }
  while (!reader.done()) visit(reader.next());
}

}  // namespace allot::ledger
