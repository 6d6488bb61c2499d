// What every C function needs at the boundary: structs of another release's size, and no exception.
#pragma once

#include <allot/allot.h>
#include <allot/allot.hpp>

#include <algorithm>
#include <cstring>

namespace allot::c {

inline allot_status to_c(Status status) { return static_cast<allot_status>(status); }
inline std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

// Each struct's size in the first release that had it. When one grows, give it that size here.
template <class Struct>
inline constexpr std::size_t kFirstSize = sizeof(Struct);
template <>
inline constexpr std::size_t kFirstSize<allot_reserve_options> =
    offsetof(allot_reserve_options, reserve_again);
template <>
inline constexpr std::size_t kFirstSize<allot_refusal> = offsetof(allot_refusal, cause);

template <class Struct>
bool has_size(const Struct* given) {
  constexpr std::size_t kLargest = 4096;  // more is a `size` that was never set
  return given == nullptr || (given->size >= kFirstSize<Struct> && given->size <= kLargest);
}

// An older caller's struct is filled up with zeros. A newer one's is refused if it asks for something new.
template <class Struct>
bool read_struct(const Struct* given, Struct& into) {
  static_assert(std::has_unique_object_representations_v<Struct>, "padding could pass for a later field");
  into = {};
  if (given == nullptr) return true;
  if (given->size == sizeof into) [[likely]] {
    into = *given;
    return true;
  }
  if (!has_size(given)) return false;
  const auto* bytes = reinterpret_cast<const char*>(given);
  const std::size_t known = std::min(given->size, sizeof into);
  std::memcpy(&into, bytes, known);
  return std::all_of(bytes + known, bytes + given->size, [](char byte) { return byte == 0; });
}

// Writes as much as the caller has room for, and zeros where it knows more fields than we do.
template <class Struct>
void write_struct(Struct value, Struct* into) {
  value.size = into->size;
  const std::size_t known = std::min(value.size, sizeof value);
  std::memcpy(into, &value, known);
  std::memset(reinterpret_cast<char*>(into) + known, 0, value.size - known);
}

// Keeps `message` for allot_last_error.
allot_status fail(Status status, const char* message) noexcept;

template <class Body>
allot_status guarded(Body body) noexcept try {
  body();
  return ALLOT_OK;
} catch (const Error& error) {
  return fail(error.status(), error.what());
} catch (const std::exception& error) {
  return fail(Status::unavailable, error.what());
}

inline void require(bool condition, const char* complaint) {
  if (!condition) throw Error(Status::invalid, complaint);
}

template <class Struct>
Struct checked_struct(const Struct* given) {
  Struct known;
  require(read_struct(given, known), "a struct's `size` is not set, or it uses a field of a later release");
  return known;
}

}  // namespace allot::c
