// Each parser that reads bytes from outside has a target. libFuzzer drives them, and so does a plain test.
#pragma once

#include <cstddef>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace allot::fuzz {

struct Target {
  // Returns whether the parser took the input. Any exception is a fault.
  bool (*run)(std::string_view input);
  // Inputs that it takes.
  std::vector<std::string> seeds;
};

Target amounts();
Target config_file();
Target control();
Target events();
Target ids();
Target journal();
Target ledger_file();

inline void insist(bool holds, const char* property) {
  if (!holds) throw std::logic_error(std::string("it is not so that ") + property);
}

inline std::span<const std::byte> bytes_in(std::string_view text) { return std::as_bytes(std::span(text)); }

inline std::string text_in(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace allot::fuzz
