// Sets a scan against its baseline and books the differences, on the engine's thread.
#pragma once

#include "daemon/engine/engine.hpp"
#include "daemon/reconcile/baseline.hpp"

namespace allot::reconcile {

struct Scan {
  std::vector<config::ScanRow> rows;
  bool apply = false;
  std::string actor;
  std::string reason;
  bool position_was_typed = false;  // so it is checked, which catches most slips
};

struct Difference {
  std::string quota;
  std::uint64_t booked;
  std::uint64_t actual;
  bool applied = false;
  std::string_view obstacle;  // why it cannot be applied, if it cannot

  [[nodiscard]] std::int64_t change() const { return static_cast<std::int64_t>(actual - booked); }
};

class Comparison {
 public:
  // No other scan may be applied between the reading of `baseline` and the last `advance`.
  Comparison(Scan scan, Baseline baseline);

  // Takes a few rows, so that the engine is never held up. Returns whether more are left.
  bool advance(engine::Engine& engine);
  std::vector<Difference> take_differences() { return std::move(differences_); }

 private:
  void compare(engine::Engine& engine, const config::ScanRow& row);
  [[nodiscard]] std::string_view obstacle_to(engine::Engine& engine, const std::string& name) const;
  [[nodiscard]] bool window_has_turned(engine::Engine& engine, const std::string& name) const;
  void book_along_path(engine::Engine& engine, std::uint32_t quota, std::int64_t change);
  void book(engine::Engine& engine, std::uint32_t quota, std::int64_t change) const;

  Scan scan_;
  Baseline baseline_;
  std::size_t next_ = 0;
  std::vector<Difference> differences_;
};

}  // namespace allot::reconcile
