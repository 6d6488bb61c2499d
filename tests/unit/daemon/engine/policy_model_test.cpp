// Overrides, thresholds and retry times, against a model that shares no code with the engine. The engine is
// not given a round after every step, so much happens between two of its looks.
#include <rapidcheck.h>

#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

struct PolicyModel {
  struct Override {
    std::int64_t limit;
    std::int64_t until_ms;
  };
  struct Level {
    std::string name;
    std::int64_t configured;
    std::int64_t window_ms;
    std::vector<int> soft;
    std::int64_t spent = 0;
    std::vector<Override> overrides;           // the newest that has not ended is in force
    std::map<int, std::int64_t> raised_under;  // by percentage: the limit

    [[nodiscard]] std::int64_t limit() const {
      return overrides.empty() ? configured : overrides.back().limit;
    }
    [[nodiscard]] bool reaches(int percent) const { return spent != 0 && spent * 100 >= limit() * percent; }
  };

  std::vector<Level*> path(const std::string& name) {
    std::vector<Level*> found;
    for (Level& level : levels) {
      if (level.name == name || name.starts_with(level.name + '/')) found.push_back(&level);
    }
    return found;
  }

  void raise(Level& level) {
    if (level.window_ms == 0 && !level.raised_under.empty()) {
      const auto [highest, limit] = *level.raised_under.rbegin();
      if (level.spent * 200 <= limit * highest)
        std::erase_if(level.raised_under, [&](const auto& each) { return !level.reaches(each.first); });
    }
    for (const int percent : level.soft) {
      if (!level.reaches(percent) || level.raised_under[percent] >= level.limit()) continue;
      level.raised_under[percent] = level.limit();
      raised.insert(level.name + ':' + std::to_string(percent));
    }
  }

  void spend(const std::string& name, std::int64_t amount) {
    for (Level* level : path(name)) {
      level->spent = std::max<std::int64_t>(level->spent + amount, 0);
      raise(*level);
    }
  }

  // What spending is still past has not been crossed again.
  void after_new_limit(Level& level) {
    for (auto& [percent, limit] : level.raised_under) {
      if (level.reaches(percent)) limit = std::max(limit, level.limit());
    }
    raise(level);
  }

  void pass(std::int64_t span_ms) {
    for (Level& level : levels) {
      if (level.window_ms != 0 && now_ms / level.window_ms != (now_ms + span_ms) / level.window_ms) {
        level.spent = 0;
        level.raised_under.clear();
      }
      std::erase_if(level.overrides, [&](const Override& each) { return each.until_ms <= now_ms + span_ms; });
      after_new_limit(level);
    }
    now_ms += span_ms;
  }

  [[nodiscard]] std::string config() const {
    std::string text = quota("api", "rate = '7/3s'; burst = 20");
    for (const Level& level : levels) {
      std::string keys = "overrun = 'charge'; limit = " + std::to_string(level.configured) + "; soft = [";
      for (const int percent : level.soft) keys += std::to_string(percent) + ',';
      text += quota(level.name, keys + "]; window = '" +
                                    (level.window_ms == 0 ? "none" : std::to_string(level.window_ms) + "ms") +
                                    "'");
    }
    return text;
  }

  std::vector<Level> levels{{"disk", 60, 0, {30, 90}},
                            {"disk/a", 30, 0, {80}},
                            {"tokens", 50, 10'000, {50, 80, 100}},
                            {"tokens/a", 20, 2000, {75}}};
  std::int64_t now_ms = 0;
  std::multiset<std::string> raised;
};

// What to do, and three numbers that it takes what it needs from.
using PolicyStep = std::array<unsigned, 4>;

class PolicyDuet {
 public:
  explicit PolicyDuet(std::map<std::string, unsigned>& seen) : seen_(seen) { model_.now_ms = rig_.wall_ms(); }

  void play(const PolicyStep& step) {
    PolicyModel::Level& level = model_.levels[step[1] % model_.levels.size()];
    switch (step[0] % 16) {
      case 0 ... 4:
        return reserve(level.name, step[2] % 20, step[3]);
      case 5 ... 7:
        return holds_.empty() ? void() : commit(step[1] % holds_.size(), step[2] % 20);
      case 8 ... 9:
        return pass(step[2] % 3000 + 5);
      case 10 ... 11:
        return free(level, step[2] % 25);
      case 12 ... 13:
        return override_limit(level, step[2] % 80 + 1, step[3] % 4 * 1500);
      case 14:
        return reload(level, step[2] % 80 + 1);
      default:
        return step[2] % 2 == 0 ? rig_.crash_and_restart() : restart(step[3] % 3000 + 5);
    }
  }

  void compare() {
    const std::vector<std::string> raised = rig_.raised_thresholds();
    RC_ASSERT(std::multiset(raised.begin(), raised.end()) == model_.raised);
    for (const PolicyModel::Level& level : model_.levels) {
      RC_ASSERT(static_cast<std::int64_t>(rig_.standing(level.name).limit) == level.limit());
      RC_ASSERT(static_cast<std::int64_t>(rig_.committed(level.name)) == level.spent);
    }
    seen_["thresholds"] += raised.size();
    seen_["thresholds raised again"] += raised.size() - std::set(raised.begin(), raised.end()).size();
  }

  // With no retry time, it waits past every deadline and window.
  void ask_until_granted(const PolicyStep& step) {
    const std::string& name = model_.levels[step[0] % model_.levels.size()].name;
    const std::vector<Ask> asks{{name, step[1] % 30}, {"api", step[2] % 21}};
    rig_.settle();
    static_cast<void>(rig_.consume("api", step[3] % 21));
    const Answer first = rig_.reserve(asks);
    if (first) return RC_ASSERT(rig_.release(first) == ResultCode::ok);
    const auto wait_ms = static_cast<std::int64_t>((first.retry_after_us.value_or(20'000'000) + 999) / 1000);
    // The end of an override is something that happens.
    for (const PolicyModel::Level* level : model_.path(name)) {
      for (const PolicyModel::Override& each : level->overrides) {
        if (each.until_ms <= model_.now_ms + wait_ms) return;
      }
    }
    pass(wait_ms);
    const Answer second = rig_.reserve(asks);
    RC_ASSERT(static_cast<bool>(second) == first.retry_after_us.has_value());
    ++seen_[second ? "granted after " + first.refuser : "never granted"];
    if (second) RC_ASSERT(rig_.release(second) == ResultCode::ok);
  }

 private:
  struct Hold {
    Answer answer;
    std::string name;
    std::int64_t deadline_ms;
  };

  void reserve(const std::string& name, unsigned amount, unsigned choice) {
    const std::chrono::milliseconds ttl(choice % 8000 + 1);
    const Answer answer = rig_.reserve(name, amount, {.ttl = ttl});
    if (!answer) return;
    holds_.push_back({answer, name, model_.now_ms + ttl.count()});
    if (choice % 2 == 0) commit(holds_.size() - 1, amount);
  }

  void commit(std::size_t index, unsigned used) {
    RC_ASSERT(rig_.commit(holds_[index].answer, {used}) == ResultCode::ok);
    model_.spend(holds_[index].name, used);
    holds_.erase(holds_.begin() + static_cast<std::ptrdiff_t>(index));
  }

  void after_pause(std::int64_t span_ms) {
    model_.pass(span_ms);
    std::erase_if(holds_, [&](const Hold& hold) { return hold.deadline_ms <= model_.now_ms; });
  }
  void pass(std::int64_t span_ms) {
    rig_.pass(std::chrono::milliseconds(span_ms));
    after_pause(span_ms);
  }
  void restart(std::int64_t downtime_ms) {
    rig_.stop_and_start(std::chrono::milliseconds(downtime_ms));
    after_pause(downtime_ms);
  }

  // As the daemon's routes do, these two come straight after a drain.
  void free(const PolicyModel::Level& level, std::int64_t amount) {
    Engine& engine = rig_.engine();
    engine.drain.run();
    if (engine.adjustments.free(*engine.context.ledger_state.find(level.name), amount, "", "test") !=
        Adjustments::Freed::done)
      return;
    model_.spend(level.name, -amount);
    ++seen_["frees"];
    rig_.settle();
  }

  void override_limit(PolicyModel::Level& level, std::int64_t limit, std::int64_t ttl_ms) {
    Engine& engine = rig_.engine();
    engine.drain.run();
    if (limit % 8 == 0) {
      engine.adjustments.set_limit({.name = level.name});
      level.overrides.clear();
    } else {
      engine.adjustments.set_limit({level.name, limit, ttl_ms == 0 ? 0 : engine.context.now.ms + ttl_ms});
      seen_["temporary over permanent"] +=
          ttl_ms != 0 && !level.overrides.empty() && level.overrides.back().until_ms == INT64_MAX;
      level.overrides.push_back({limit, ttl_ms == 0 ? INT64_MAX : model_.now_ms + ttl_ms});
    }
    model_.after_new_limit(level);
    rig_.settle();
  }

  void reload(PolicyModel::Level& level, std::int64_t limit) {
    level.configured = limit;
    RC_ASSERT(!rig_.reload(model_.config()));
    model_.after_new_limit(level);
  }

  std::map<std::string, unsigned>& seen_;
  PolicyModel model_;
  Rig rig_{model_.config()};
  std::vector<Hold> holds_;
};

std::vector<PolicyStep> arbitrary_policy_steps() {
  const auto number = rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0U, 1U << 16));
  return *rc::gen::scale(2,
                         rc::gen::container<std::vector<PolicyStep>>(rc::gen::container<PolicyStep>(number)));
}

// RC_PARAMS="seed=7 max_success=5000" searches further.
TEST(PolicyModel, EachThresholdThatSpendingCrossedIsRaisedExactlyOnce) {
  setenv("RC_PARAMS", "seed=1 max_success=150", 0);
  std::map<std::string, unsigned> seen;
  EXPECT_TRUE(rc::check([&] {
    PolicyDuet duet(seen);
    for (const PolicyStep& step : arbitrary_policy_steps()) duet.play(step);
    duet.compare();
  }));
  for (const char* branch : {"thresholds", "thresholds raised again", "frees", "temporary over permanent"})
    EXPECT_GT(seen[branch], 0) << branch;
}

TEST(PolicyModel, ARefusedRequestFitsAtItsRetryTimeAndWithoutOneNever) {
  setenv("RC_PARAMS", "seed=1 max_success=150", 0);
  std::map<std::string, unsigned> seen;
  EXPECT_TRUE(rc::check([&] {
    PolicyDuet duet(seen);
    for (const PolicyStep& step : arbitrary_policy_steps()) {
      duet.play(step);
      if (step[3] % 5 == 0) duet.ask_until_granted({step[1], step[2], step[0] / 16, step[3]});
    }
  }));
  for (const char* branch :
       {"granted after api", "granted after disk/a", "granted after tokens/a", "never granted"})
    EXPECT_GT(seen[branch], 0) << branch;
}

}  // namespace
}  // namespace allot::engine
