// Real engines borrow from a real pool, over a network that the test controls.
#pragma once

#include "daemon/lending/pool.hpp"
#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {

class Borrowers {
 public:
  enum class Link { up, down, loses_answers };

  Borrowers(const std::string& keys, unsigned count, const std::string& more = "",
            const std::string& name = "q")
      : links(count) {
    for (unsigned host = 0; host < count; ++host)
      rigs_.emplace_back(config(keys, more, name)).meanwhile = [this] { pass(30ms); };
    pass(1ms);
  }

  static std::string config(const std::string& keys, const std::string& more = "",
                            const std::string& name = "q") {
    return quota(name, keys + "; scope = 'fleet'") + more +
           "[fleet]\nhost = 'here'\nendpoints = ['http://127.0.0.1:1']\n";
  }

  Rig& operator[](unsigned host) { return rigs_[host]; }

  void pass(std::chrono::milliseconds span) {
    for (Rig& rig : rigs_) rig.pass(span);
    for (unsigned rounds = 0; exchange(); ++rounds) {
      if (rounds == 100) throw std::runtime_error("the reports do not end");
    }
  }
  void pass_slowly(std::chrono::milliseconds span) {
    for (; span > 0ms; span -= 100ms) pass(100ms);
  }
  std::uint64_t drain(unsigned host, std::uint64_t amount = 1) {
    std::uint64_t granted = 0;
    while (rigs_[host].consume("q", amount) == ResultCode::ok) granted += amount;
    return granted;
  }

  std::map<std::string, lending::Pool> pools;
  std::vector<Link> links;
  unsigned reports = 0;

 private:
  bool exchange() {
    const unsigned before = reports;
    for (unsigned host = 0; host < rigs_.size(); ++host) {
      for (const auto& [report, ticket] : std::exchange(rigs_[host].reports, {})) {
        ++reports;
        std::optional<lending::LenderGrant> grant;
        if (links[host] != Link::down) grant = settle(host, report);
        rigs_[host].engine().allowances.on_answer(ticket, links[host] == Link::up ? grant : std::nullopt);
      }
      rigs_[host].settle();
    }
    return reports != before;
  }

  lending::LenderGrant settle(unsigned host, const lending::Report& report) {
    lending::Pool& pool = pools.try_emplace(report.quota, lending::Pool{report.terms}).first->second;
    const lending::Pool before = pool;
    const lending::LenderGrant grant = pool.settle(std::to_string(host), report, rigs_[0].wall_ms());
    for (unsigned other = 0; other < rigs_.size() && pool.must_replace(before); ++other) {
      if (other != host && links[other] == Link::up && pool.calls(std::to_string(other)))
        rigs_[other].engine().allowances.nudge(report.quota);
    }
    return grant;
  }

  std::deque<Rig> rigs_;
};

}  // namespace allot::engine
