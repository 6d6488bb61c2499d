// One request and its answer, on the thread of the caller's dispatcher.
#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <deque>
#include <map>
#include <thread>

#include "daemon/socket/dispatcher.hpp"

namespace allot::server {

namespace asio = boost::asio;
using Local = asio::local::stream_protocol;
using boost::system::error_code;

class Session;

struct Dispatcher::State {
  struct Workers {
    std::atomic<unsigned> waiting = 0;
    std::optional<asio::thread_pool> pool{std::in_place, 2};
  };

  Workers& workers_of(Queue queue) { return workers.at(static_cast<std::size_t>(queue)); }

  std::map<std::string, std::pair<Role, Route>> routes;
  std::size_t max_request_bytes = kMaxRequestBytes;
  asio::io_context io{1};
  unsigned long_readers = 0;
  std::deque<std::shared_ptr<Session>> long_queue;
  std::array<Workers, 3> workers;
  std::thread thread;
};

class Session : public std::enable_shared_from_this<Session> {
 public:
  // Throws Refused.
  using Dispatch = std::function<void(const Json& request, const Reply& reply)>;

  // It takes `socket`, and counts itself in `under_way` for as long as it lives.
  Session(Dispatcher::State& dispatcher, int socket, std::atomic<unsigned>& under_way, Dispatch dispatch);
  ~Session() { --under_way_; }

  void start();
  // From any thread: hangs up, unless the request has come.
  void close_if_silent();
  // Only once its dispatcher's thread has ended.
  void hang_up();

 private:
  void close_if_slow();
  void read(std::size_t limit);
  void read_long();
  void pass_turn();
  void take_request(const error_code& error, std::size_t size);
  void send(const Json& answer, const std::vector<shm::Descriptor>& files);
  void send_with(const std::vector<shm::Descriptor>& files);
  void stay_until_read(std::chrono::milliseconds pause);

  Dispatcher::State& dispatcher_;
  Local::socket socket_;
  asio::steady_timer deadline_;
  std::atomic<unsigned>& under_way_;  // a reply may be dropped on any thread
  Dispatch dispatch_;
  std::string line_;
  bool silent_ = true;
};

}  // namespace allot::server
