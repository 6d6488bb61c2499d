// The same job as Lua scripts on a real Redis: on a Unix socket, with its append-only file on.
#include <fmt/core.h>
#include <hiredis/hiredis.h>

#include <memory>

#include "bench/speed/workload.hpp"
#include "tests/system/harness/process.hpp"

namespace allot::bench {
namespace {

class Redis {
 public:
  Redis() {
    const std::string socket = folder_.path() / "redis.sock";
    server_.emplace(harness::Words{"redis-server", "--port", "0", "--unixsocket", socket, "--dir",
                                   folder_.path(), "--appendonly", "yes", "--appendfsync", "everysec",
                                   "--save", ""});
    require(harness::eventually([&] {
              connection_.reset(redisConnectUnix(socket.c_str()));
              return connection_->err == 0;
            }),
            "redis-server did not start");
    reserve_ = load("redis_reserve.lua");
    commit_ = load("redis_commit.lua");
  }

  // Sends `depth` reserves, reads their answers, and then does the same with their commits.
  void run(std::uint64_t pairs, std::uint64_t depth) {
    for (std::uint64_t first = 0; first < pairs; first += depth) {
      for (std::uint64_t pair = first; pair < first + depth; ++pair) send(reserve_, pair, kEstimate);
      for (std::uint64_t left = depth; left > 0; --left)
        require(receive()->integer == 1, "Redis refused a reserve");
      for (std::uint64_t pair = first; pair < first + depth; ++pair) send(commit_, pair, used_by(pair));
      for (std::uint64_t left = depth; left > 0; --left)
        require(receive()->integer == 1, "Redis refused a commit");
    }
  }

 private:
  using Answer = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;

  Answer receive() {
    void* reply = nullptr;
    require(redisGetReply(connection_.get(), &reply) == REDIS_OK, "Redis did not answer");
    return {static_cast<redisReply*>(reply), freeReplyObject};
  }
  std::string load(const char* name) {
    const std::string script = harness::read_file(harness::Path(ALLOT_BENCH_DIR) / name);
    require(!script.empty(), "a Lua script is missing from " ALLOT_BENCH_DIR);
    redisAppendCommand(connection_.get(), "SCRIPT LOAD %s", script.c_str());
    return receive()->str;
  }
  void send(const std::string& script, std::uint64_t pair, std::uint64_t amount) {
    redisAppendCommand(connection_.get(), "EVALSHA %s 4 pool tenant project hold:%lu %lu %lu", script.c_str(),
                       pair, amount, kAmpleLimit);
  }

  harness::TempDir folder_;
  std::optional<harness::Process> server_;
  std::unique_ptr<redisContext, decltype(&redisFree)> connection_{nullptr, redisFree};
  std::string reserve_;
  std::string commit_;
};

void redis_pairs(benchmark::State& state, std::uint64_t pairs, std::uint64_t depth) {
  Redis redis;
  redis.run(depth, depth);
  time_operations(state, pairs, [&] { redis.run(pairs, depth); });
}

}  // namespace

void add_redis_peer() {
  add_case("redis/plain", [](benchmark::State& state) { redis_pairs(state, 5000, 1); });
  add_case("redis/pipelined", [](benchmark::State& state) { redis_pairs(state, 25'600, 128); });
}

}  // namespace allot::bench
