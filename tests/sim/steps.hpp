// Short ways to write a scenario.
#pragma once

#include "tests/sim/scenario.hpp"

namespace allot::sim {

inline std::string quota(const std::string& name, const std::string& settings) {
  return "[[quota]]\nname = '" + name + "'\n" + settings + "\n";
}

inline Step reserve(const std::string& name, std::uint64_t amount, std::uint64_t ttl_ms = 0) {
  return {.act = Act::reserve, .names = {name}, .amount = amount, .ttl_ms = ttl_ms};
}
inline Step reserve_both(const std::string& first, const std::string& second, std::uint64_t amount) {
  return {.act = Act::reserve, .names = {first, second}, .amount = amount};
}
inline Step reserve_all(std::vector<std::string> names, std::uint64_t amount, std::uint64_t ttl_ms = 0) {
  return {.act = Act::reserve, .names = std::move(names), .amount = amount, .ttl_ms = ttl_ms};
}
inline Step reserve_usage(const std::string& budget, std::uint64_t quantity, std::uint64_t ttl_ms = 0) {
  return reserve_all({budget, kPriceName}, quantity, ttl_ms);
}
inline Step consume(const std::string& name, std::uint64_t amount) {
  return {.act = Act::consume, .names = {name}, .amount = amount};
}
inline Step look_up(const std::string& name, unsigned key) {
  return {.act = Act::look_up, .names = {name}, .key = key};
}
inline Step commit(std::uint64_t amount = 0) { return {.act = Act::commit, .amount = amount}; }
inline Step release() { return {.act = Act::release}; }
inline Step extend(std::uint64_t ttl_ms) { return {.act = Act::extend, .ttl_ms = ttl_ms}; }
inline Step progress(std::uint64_t amount) { return {.act = Act::progress, .amount = amount}; }
inline Step idle(std::uint64_t span_ms) { return {.act = Act::idle, .amount = span_ms}; }
inline Step free_up(const std::string& name, std::uint64_t amount) {
  return {.act = Act::free, .names = {name}, .amount = amount};
}
inline Step set_limit(const std::string& name, std::uint64_t limit, std::uint64_t ttl_ms = 0) {
  return {.act = Act::set_limit, .names = {name}, .amount = limit, .ttl_ms = ttl_ms};
}

inline Step keyed(unsigned key, Step step) {
  step.key = key;
  return step;
}
inline Step again(Step step) {
  step.again = true;
  return step;
}
inline Step after(std::uint64_t delay_ms, Step step) {
  step.delay_ms = delay_ms;
  return step;
}
inline Step anyones(Step step) {
  step.anyones = true;
  return step;
}
inline Step bound(Step step) {
  step.bound = true;
  return step;
}
inline Step waiting(Step step) {
  step.waits = true;
  return step;
}

}  // namespace allot::sim
