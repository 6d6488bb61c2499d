#include "tests/unit/daemon/engine/model.hpp"

#include <rapidcheck.h>

namespace allot::engine {
namespace {

// What to do, and four numbers that it takes what it needs from.
using Step = std::array<unsigned, 5>;

std::string modelled_config() {
  return quota("disk", "limit = 40") + quota("disk/*", "limit = 25") +
         quota("tokens", "limit = 30; window = '10s'") +
         quota("tokens/*", "limit = 15; window = '2s'; overrun = 'charge'") +
         quota("jobs", "kind = 'concurrency'; limit = 12") + quota("api", "rate = '7/3s'; burst = 20") +
         quota("api/*", "limit = 60; overrun = 'charge'") + "[templates]\nevict_after = '1s'\n";
}

// Gives each step to the real thing and to the model, and compares them.
class Duet {
 public:
  explicit Duet(std::map<std::string, unsigned>& seen) : seen_(seen) {}

  void play(const Step& step) {
    const std::string& name = pick(step[1]);
    pass(1);
    switch (step[0] % 16) {
      case 0 ... 4:
        return reserve({{name, step[2] % 14}}, step[3], step[4] % 3 == 0 ? std::to_string(step[4] % 2) : "");
      case 5:
        return reserve({{name, step[2] % 9}, {pick(step[4]), step[4] % 7}}, step[3], "");
      case 6 ... 9:
        return model_.holds.empty() ? void() : end(step[1] % model_.holds.size(), step[2] % 5);
      case 10 ... 11:
        return pass(step[2] % 3000 + 1);
      case 12:
        return free(name, step[2] % 6);
      case 13:
        model_.levels.at(name).limit = step[2] % 50;
        return rig_.engine().adjustments.set_limit({.name = name, .limit = step[2] % 50});
      default:
        return disturb(step[2] % 3);
    }
  }

  void compare() {
    rig_.settle();
    for (const auto& [name, level] : model_.levels) {
      // Asking for a quota would open it, and none would ever stay evicted.
      const shm::LevelUsage real = rig_.engine().context.ledger_state.find(name)
                                       ? rig_.standing(name)
                                       : shm::LevelUsage{static_cast<std::uint64_t>(level.limit), 0, 0};
      using Figures = std::tuple<std::string, std::int64_t, std::int64_t, std::int64_t>;
      RC_ASSERT(Figures(name, real.limit, real.committed, real.reserved) ==
                Figures(name, level.limit, level.spent(), level.reserved));
    }
    RC_ASSERT(rig_.tally().repairs == 0U);
    seen_["evictions"] += rig_.tally().evictions;
    seen_["expiries"] += rig_.tally().expiries;
  }

 private:
  const std::string& pick(unsigned number) const {
    return std::next(model_.levels.begin(), static_cast<std::ptrdiff_t>(number % model_.levels.size()))
        ->first;
  }

  void pass(std::int64_t span_ms) {
    rig_.pass(std::chrono::milliseconds(span_ms));
    model_.pass(span_ms);
  }

  void reserve(const std::vector<Ask>& asks, unsigned ttl, const std::string& key) {
    const std::chrono::milliseconds ttl_ms(ttl % 8000 + 1);
    const Answer answer = rig_.reserve(asks, {.ttl = ttl_ms, .key = key, .thread = ttl % 3});
    if (const auto earlier = model_.keys.find({asks[0].quota, key}); earlier != model_.keys.end()) {
      RC_ASSERT(answer.code == ResultCode::key_found && answer.id == earlier->second);
      ++seen_["replays"];
      return;
    }
    RC_ASSERT(static_cast<bool>(answer) == model_.take(asks));
    ++seen_[answer ? "grants" : "refusals"];
    if (answer) model_.holds.push_back({answer, asks, model_.now_ms + ttl_ms.count()});
    if (answer && !key.empty()) model_.keys[{asks[0].quota, key}] = answer.id;
  }

  // Commits `thirds` of the hold, or releases it for none.
  void end(std::size_t index, unsigned thirds) {
    const Model::Hold hold = model_.holds[index];
    std::vector<std::uint64_t> used;
    bool allowed = true;
    for (const Ask& ask : hold.asks) {
      used.push_back(ask.amount * thirds / 3);
      allowed &=
          used.back() <= ask.amount || ask.quota.starts_with("tokens/") || ask.quota.starts_with("api/");
    }
    const ResultCode code = thirds == 0 ? rig_.release(hold.answer) : rig_.commit(hold.answer, used);
    RC_ASSERT(code == (allowed ? ResultCode::ok : ResultCode::exceeds_hold));
    if (!allowed) return;
    model_.end(index, used);
    RC_ASSERT(rig_.commit(hold.answer) == ResultCode::ended);
  }

  void free(const std::string& name, unsigned amount) {
    if (model_.levels.at(name).kind != shm::Kind::capacity) return;
    const bool done = model_.free(name, amount);
    RC_ASSERT((rig_.free(name, amount) == Adjustments::Freed::done) == done);
    ++seen_[done ? "frees" : "refused frees"];
  }

  void disturb(unsigned how) {
    if (how == 0) return rig_.crash_and_restart();
    if (how == 1) return void(rig_.reload(modelled_config()));
    // A new segment has a bucket's debt in whole units, and no memory of when it was last full.
    Model::Level& bucket = model_.levels.at("api");
    const std::int64_t debt = bucket.spent() * Model::kRatePeriodMs;
    rig_.stop_and_start(11ms);
    for (Model::Hold& hold : model_.holds) hold.refilled = true;
    model_.pass(11);
    bucket.debt = debt;
  }

  std::map<std::string, unsigned>& seen_;
  Rig rig_{modelled_config()};
  Model model_{{{"disk", {shm::Kind::capacity, 40}},
                {"disk/a", {shm::Kind::capacity, 25}},
                {"disk/b", {shm::Kind::capacity, 25}},
                {"tokens", {shm::Kind::capacity, 30, 10'000}},
                {"tokens/a", {shm::Kind::capacity, 15, 2000}},
                {"tokens/b", {shm::Kind::capacity, 15, 2000}},
                {"jobs", {shm::Kind::concurrency, 12}},
                {"api", {shm::Kind::rate, 20}},
                {"api/a", {shm::Kind::capacity, 60}}},
               rig_.wall_ms()};
};

// RC_PARAMS="seed=7 max_success=5000" searches further.
TEST(Model, AgreesWithTheEngineAfterEveryStep) {
  setenv("RC_PARAMS", "seed=1 max_success=150", 0);
  std::map<std::string, unsigned> seen;
  EXPECT_TRUE(rc::check([&] {
    const auto number = rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0U, 1U << 16));
    Duet duet(seen);
    for (const Step& step :
         *rc::gen::scale(2, rc::gen::container<std::vector<Step>>(rc::gen::container<Step>(number)))) {
      duet.play(step);
      duet.compare();
    }
  }));
  for (const char* branch :
       {"grants", "refusals", "replays", "frees", "refused frees", "evictions", "expiries"})
    EXPECT_GT(seen[branch], 0) << branch;
}

}  // namespace
}  // namespace allot::engine
