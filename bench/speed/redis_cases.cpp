// The gateway call as Lua scripts on a real Redis.
#include <hiredis/hiredis.h>
#include <unistd.h>

#include <fstream>

#include "bench/speed/driver.hpp"

namespace allot::bench {
namespace {

class RedisGateway {
 public:
  explicit RedisGateway(const std::string& socket)
      : connection_(redisConnectUnix(socket.c_str()), redisFree) {
    require(connection_ && connection_->err == 0, "cannot connect to Redis");
    reserve_ = load("redis_reserve.lua");
    commit_ = load("redis_commit.lua");
    for (const Draw& draw : draw_calls(kInFlight, 0)) reserve(draw);
    await_answers();
  }

  // With a depth of 1, it waits for each answer before it sends the next command.
  void run(Draws draws, unsigned depth) {
    for (const Draw& draw : draws) {
      commit(calls_ - kInFlight, draw.used);
      if (unanswered_ >= depth) await_answers();
      reserve(draw);
      if (unanswered_ >= depth) await_answers();
    }
    await_answers();
  }
  void sync() {
    for (const char* command :
         {"CONFIG SET appendfsync always", "INCR syncs", "CONFIG SET appendfsync everysec"})
      ask(command);
  }
  void check_pool() {
    require(std::stoull(ask("GET tokens:day-1")->str) == committed_ + kInFlight * kEstimate,
            "Redis's pool does not show what was committed");
  }

 private:
  using Answer = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;

  Answer receive() {
    void* reply = nullptr;
    require(redisGetReply(connection_.get(), &reply) == REDIS_OK, "Redis did not answer");
    Answer answer(static_cast<redisReply*>(reply), freeReplyObject);
    require(answer->type != REDIS_REPLY_ERROR, answer->str);
    return answer;
  }
  Answer ask(const char* command) {
    redisAppendCommand(connection_.get(), command);
    return receive();
  }
  std::string load(const std::string& name) {
    std::string script;
    std::getline(std::ifstream(ALLOT_BENCH_DIR "/" + name), script, '\0');
    require(!script.empty(), "a Lua script is missing from " ALLOT_BENCH_DIR);
    redisAppendCommand(connection_.get(), "SCRIPT LOAD %s", script.c_str());
    return receive()->str;
  }
  void await_answers() {
    for (; unanswered_ > 0; --unanswered_) require(receive()->integer == 1, "Redis refused");
  }
  void reserve(const Draw& draw) {
    const std::uint32_t tenant = holders_[calls_ % kInFlight] = draw.tenant;
    redisAppendCommand(
        connection_.get(),
        "EVALSHA %s 5 tokens:day-1 tokens:%u:day-1 requests:%u calls:%u hold:%lu %lu %lu %lu %lu",
        reserve_.c_str(), tenant, tenant, tenant, calls_++, kEstimate, kTokenLimit, kRequestsPerSecond,
        kCallLimit);
    ++unanswered_;
  }
  void commit(std::uint64_t call, std::uint64_t used) {
    const std::uint32_t tenant = holders_[call % kInFlight];
    redisAppendCommand(connection_.get(),
                       "EVALSHA %s 5 tokens:day-1 tokens:%u:day-1 requests:%u calls:%u hold:%lu %lu",
                       commit_.c_str(), tenant, tenant, tenant, call, used);
    committed_ += used;
    ++unanswered_;
  }

  std::unique_ptr<redisContext, decltype(&redisFree)> connection_;
  std::string reserve_;
  std::string commit_;
  std::vector<std::uint32_t> holders_ = std::vector<std::uint32_t>(kInFlight);
  std::uint64_t calls_ = 0;
  std::uint64_t committed_ = 0;
  unsigned unanswered_ = 0;
};

Figures redis_calls(std::uint64_t calls, unsigned depth) {
  const RedisServer server;
  RedisGateway gateway(server.socket());
  const std::vector<Draw> draws = draw_calls(calls + warm_up_for(calls), 1);
  gateway.run(Draws(draws).subspan(calls), depth);
  gateway.sync();
  const double client_before = cpu_seconds(getpid());
  const double server_before = cpu_seconds(server.pid());
  Figures figures = rate_of(calls, timed([&] {
                              gateway.run(Draws(draws).first(calls), depth);
                              gateway.sync();
                            }));
  figures["client_ns"] = 1e9 * (cpu_seconds(getpid()) - client_before) / static_cast<double>(calls);
  figures["daemon_ns"] = 1e9 * (cpu_seconds(server.pid()) - server_before) / static_cast<double>(calls);
  gateway.check_pool();
  return figures;
}

}  // namespace

void add_redis_cases() {
  add_case("redis/plain", [] { return redis_calls(scaled(10'000), 1); });
  add_case("redis/pipelined", [] { return redis_calls(scaled(30'000), 128); });
}

}  // namespace allot::bench
