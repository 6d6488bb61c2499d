// Conversions between Node-API's values and C++'s. Each throws if the value is not what lib/ should have
// given.
#pragma once

#define NAPI_VERSION 8
#include <node_api.h>

#include <stdexcept>

#include "call.hpp"

namespace allot::node {

inline void check(napi_status status) {
  if (status != napi_ok) throw std::runtime_error("a call of Node-API failed");
}

inline napi_value to_js(napi_env env, double number) {
  napi_value value = nullptr;
  check(napi_create_double(env, number, &value));
  return value;
}

inline napi_value to_js(napi_env env, const char* text) {
  napi_value value = nullptr;
  check(napi_create_string_utf8(env, text, NAPI_AUTO_LENGTH, &value));
  return value;
}

template <class... Values>
napi_value array_of(napi_env env, Values... values) {
  napi_value array = nullptr;
  check(napi_create_array(env, &array));
  std::uint32_t index = 0;
  (check(napi_set_element(env, array, index++, to_js(env, values))), ...);
  return array;
}

inline std::uint32_t index_of(napi_env env, napi_value value) {
  std::uint32_t index = 0;
  check(napi_get_value_uint32(env, value, &index));
  return index;
}

// Of a string, as UTF-8, or of a Uint8Array.
inline std::string bytes_of(napi_env env, napi_value value) {
  std::size_t size = 0;
  if (napi_get_value_string_utf8(env, value, nullptr, 0, &size) == napi_ok) {
    std::string text(size, '\0');
    check(napi_get_value_string_utf8(env, value, text.data(), size + 1, &size));
    return text;
  }
  void* data = nullptr;
  check(napi_get_typedarray_info(env, value, nullptr, &size, &data, nullptr, nullptr));
  return {static_cast<const char*>(data), size};
}

// Words come as one string with a NUL after each, which is far cheaper to read than an array.
inline std::vector<std::string> words_of(napi_env env, napi_value value) {
  const std::string joined = bytes_of(env, value);
  std::vector<std::string> words;
  for (std::size_t start = 0; start < joined.size(); start += words.back().size() + 1)
    words.emplace_back(&joined[start]);
  return words;
}

}  // namespace allot::node
