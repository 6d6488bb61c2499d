#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "bench/harness/members.hpp"

namespace allot::harness {

// A TCP relay between one host and ports of `own_address()`, which can fail as a network does.
class Relay {
 public:
  enum class Trap : std::uint8_t { request, answer };

  explicit Relay(const std::vector<int>& ports);
  explicit Relay(const Members& members) : Relay({members.port(0), members.port(1), members.port(2)}) {}
  ~Relay();

  [[nodiscard]] const Words& endpoints() const { return endpoints_; }
  // While it is cut, bytes vanish and nobody is told.
  void cut();
  void mend();

  // Keeps back the next request that has this text, or the answer to it.
  void set_trap(std::string text, Trap what);
  [[nodiscard]] bool has_caught();
  // Delivers a request that was kept back, whoever still waits, and returns the server's answer.
  std::string release();

 private:
  struct Link {
    int client;
    int server;
    bool trapped = false;
    bool severed = false;
  };

  void run();
  bool carry(Link& link, bool from_client);

  Words endpoints_;
  std::vector<std::pair<int, int>> listeners_;  // with the port behind each
  std::mutex mutex_;
  std::list<Link> links_;
  bool cut_ = false;
  std::string trap_text_;
  Trap trap_ = Trap::request;
  std::string kept_request_;
  std::string kept_answer_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace allot::harness
