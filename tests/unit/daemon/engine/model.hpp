// What quotas mean, said as plainly as possible. It shares no code with the engine.
#pragma once

#include <algorithm>
#include <map>

#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {

struct Model {
  struct Level {
    shm::Kind kind;
    std::int64_t limit;
    std::int64_t window_ms = 0;
    std::int64_t committed = 0;
    std::int64_t reserved = 0;
    std::int64_t debt = 0;  // of a rate, in units times kRatePeriodMs

    [[nodiscard]] std::int64_t spent() const {
      return kind == shm::Kind::rate ? (debt + kRatePeriodMs - 1) / kRatePeriodMs : committed;
    }
  };
  struct Hold {
    Answer answer;
    std::vector<Ask> asks;
    std::int64_t deadline_ms;
    bool refilled = false;  // the bucket has been full since
  };

  static constexpr std::int64_t kRateUnits = 7;
  static constexpr std::int64_t kRatePeriodMs = 3000;

  std::vector<Level*> path(const std::string& name) {
    if (name.find('/') == std::string::npos) return {&levels.at(name)};
    return {&levels.at(name.substr(0, name.find('/'))), &levels.at(name)};
  }

  bool take(const std::vector<Ask>& asks) {
    const std::map<std::string, Level> before = levels;
    bool fits = true;
    for (const Ask& ask : asks) {
      for (Level* level : path(ask.quota)) {
        const auto amount = static_cast<std::int64_t>(ask.amount);
        level->kind == shm::Kind::rate ? level->debt += amount* kRatePeriodMs : level->reserved += amount;
        fits &= level->spent() + level->reserved <= level->limit;
      }
    }
    if (!fits) levels = before;
    return fits;
  }

  void end(std::size_t index, const std::vector<std::uint64_t>& used) {
    const Hold hold = holds[index];
    holds.erase(holds.begin() + static_cast<std::ptrdiff_t>(index));
    for (std::size_t item = 0; item < hold.asks.size(); ++item) {
      const auto held = static_cast<std::int64_t>(hold.asks[item].amount);
      const auto spent = static_cast<std::int64_t>(used.empty() ? 0 : used[item]);
      for (Level* level : path(hold.asks[item].quota)) {
        if (level->kind == shm::Kind::capacity) level->committed += spent;
        if (level->kind != shm::Kind::rate) {
          level->reserved -= held;
        } else if (spent > held || !hold.refilled) {
          level->debt = std::max<std::int64_t>(level->debt + (spent - held) * kRatePeriodMs, 0);
        }
      }
    }
  }

  void pass(std::int64_t span_ms) {
    for (auto& [name, level] : levels) {
      if (level.window_ms != 0 && now_ms / level.window_ms != (now_ms + span_ms) / level.window_ms)
        level.committed = 0;
      level.debt = std::max<std::int64_t>(level.debt - span_ms * kRateUnits, 0);
      for (Hold& hold : holds) hold.refilled |= level.kind == shm::Kind::rate && level.debt == 0;
    }
    now_ms += span_ms;
    for (std::size_t index = holds.size(); index-- > 0;) {
      if (holds[index].deadline_ms <= now_ms) end(index, {});
    }
  }

  bool free(const std::string& name, std::int64_t amount) {
    std::int64_t own = levels.at(name).committed;
    for (const auto& [other, level] : levels) own -= other.starts_with(name + '/') ? level.committed : 0;
    if (amount > std::max<std::int64_t>(own, 0)) return false;
    for (Level* level : path(name)) level->committed -= std::min(amount, level->committed);
    return true;
  }

  std::map<std::string, Level> levels;
  std::int64_t now_ms;
  std::vector<Hold> holds;
  std::map<std::pair<std::string, std::string>, shm::HoldId> keys;
};

}  // namespace allot::engine
