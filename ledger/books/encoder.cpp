#include "ledger/books/encoder.hpp"

namespace allot::ledger {

// Writes one event through a pointer of its own, which the compiler can keep in a register.
class Encoder::Writer {
 public:
  explicit Writer(Encoder& encoder) : encoder_(encoder), next_(encoder.room(kMaxBytesBesideText)) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() { encoder_.size_ = next_ - encoder_.bytes_.data(); }

  template <class T>
  void put(const T& value) {
    if constexpr (std::is_same_v<T, Hash>) {
      put_bytes(&value, sizeof value);
    } else if constexpr (std::is_signed_v<T>) {
      next_ = wire::put_signed(next_, value);
    } else if constexpr (std::is_unsigned_v<T> || std::is_enum_v<T>) {
      next_ = wire::put_unsigned(next_, static_cast<std::uint64_t>(value));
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
  template <class T, std::size_t N>
  void put(const absl::InlinedVector<T, N>& values) {
    if (values.size() > kMaxItems) throw BadEvent("a reservation has too many quotas");
    put(values.size());
    for (const T& value : values) put(value);
  }
  void put_time(std::uint64_t time_ms) {
    put(static_cast<std::int64_t>(time_ms - std::exchange(encoder_.context_.time_ms, time_ms)));
  }

 private:
  // The longest is a Charged: four numbers of up to ten bytes for each item, and a few more.
  static constexpr std::size_t kMaxBytesBesideText = 10 * (4 * kMaxItems + 16);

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

void Encoder::add(const Settled& event) { Run(*this, 1).add(event); }

[[gnu::flatten]] void Encoder::add(const Reserved& event) {
  Writer writer(*this);
  writer.put(wire::kTag<Reserved>);
  writer.put(static_cast<std::int32_t>(event.id.slot - std::exchange(context_.next_slot, event.id.slot + 1)));
  writer.put(static_cast<std::int32_t>(event.id.generation -
                                       std::exchange(context_.generation, event.id.generation)));
  writer.put_time(event.id.created_ms);
  writer.put(event);
}

[[gnu::flatten]] void Encoder::add(const Ended& event) {
  Writer writer(*this);
  writer.put(wire::kTag<Ended>);
  writer.put_time(event.time_ms);
  writer.put(event);
}

void Encoder::add(const Event& event) {
  std::visit(Overloaded{
                 [this](const Settled& settled) { add(settled); },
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
