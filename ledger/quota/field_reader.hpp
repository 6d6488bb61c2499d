// Reads the fields that events are made of. Each call throws BadEvent if the bytes do not have what it asks
// for.
#pragma once

#include <cstring>
#include <limits>
#include <span>
#include <utility>

#include "ledger/quota/wire.hpp"

namespace allot::ledger {

class FieldReader {
 public:
  FieldReader(std::span<const std::byte> bytes, std::uint8_t version) : left_(bytes), version_(version) {}

  [[nodiscard]] bool done() const { return left_.empty(); }
  std::uint8_t byte() { return static_cast<std::uint8_t>(take(1)[0]); }

  std::span<const std::byte> take(std::size_t count) {
    if (count > left_.size()) throw BadEvent("an event runs past the end of its frame");
    return std::exchange(left_, left_.subspan(count)).first(count);
  }

  template <class T = std::uint64_t>
  T number() {
    constexpr std::size_t kMostBytes = 10;
    std::uint64_t value = 0;
    // One bound for the frame and the number, since a check of each byte costs more than the rest.
    for (std::size_t at = 0, end = std::min(left_.size(), kMostBytes); at < end; ++at) {
      const auto part = static_cast<std::uint8_t>(left_[at]);
      value |= std::uint64_t{part & 0x7fU} << 7 * at;
      if (part >= 0x80) continue;
      if (value > std::numeric_limits<T>::max()) throw BadEvent("a number is too large for its field");
      left_ = left_.subspan(at + 1);
      return static_cast<T>(value);
    }
    take(kMostBytes);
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
    } else if constexpr (requires { value.size(); }) {
      value.resize(count());
      for (auto& element : value) get(element);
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
  void get(TenantChanged& change) { get_fields<std::optional<RecordedKey>, 4>(change); }
  void get(BalanceSet& set) { get_fields<Hash, 3>(set); }
  void get(RecordedKey& key) {
    if (version_ != 1) return static_cast<void>(std::memcpy(&key, take(sizeof key).data(), sizeof key));
    number<std::uint32_t>();  // its place in a table of keys
    std::array<std::uint64_t, 3> words{};
    std::memcpy(words.data(), take(sizeof words).data(), sizeof words);
    key = {words[0], static_cast<std::uint32_t>(words[1]), static_cast<std::uint32_t>(words[2])};
  }

  std::uint32_t count() {
    const std::uint64_t elements = number();
    if (elements > kMaxItems) throw BadEvent("a list is too long for an event");
    return static_cast<std::uint32_t>(elements);
  }

 private:
  // Of an event whose field of the type `Added` came with that version.
  template <class Added, std::uint8_t Since>
  void get_fields(auto& event) {
    wire::for_each_field(event, [this]<class T>(T& field) {
      if (version_ >= Since || !std::is_same_v<T, Added>) this->get(field);
    });
  }

  std::span<const std::byte> left_;
  std::uint8_t version_;
};

}  // namespace allot::ledger
