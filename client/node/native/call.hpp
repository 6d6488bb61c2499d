// One call of the C library. Its numbers come and go in a frame that JavaScript sees as a Float64Array,
// because converting each through Node-API would cost more than the call. lib/native.js has the same layout.
#pragma once

#include <allot/allot.h>

#include <array>
#include <cstddef>
#include <string>
#include <vector>

namespace allot::node {

constexpr std::size_t kMaxItems = ALLOT_MAX_QUOTAS_PER_RESERVE;

// Those from `commit` on are on a hold, and need no client.
enum class Operation {
  connect,
  close,
  reserve,
  consume,
  free,
  query,
  find,
  find_by_key,
  sync,
  commit,
  progress,
  release,
  extend
};

// JavaScript has checked that each is a whole number in its range.
struct Request {
  double operation;
  double client;
  double patience_ms;
  double count;  // of quotas; on a hold, of amounts
  double meter_count;
  double ttl_ms;
  double wait_ms;
  double bind_to_process;
  double reserve_again;
  double allow_stale;
  std::array<double, kMaxItems> quotas;
  std::array<double, kMaxItems> amounts;
  std::array<double, kMaxItems> quantities;
};

struct Reply {
  allot_hold hold;  // also the input of an operation on a hold
  double state;
  double expires_at_ms;
  double charged;
  double replayed;
  double available;
  double version;
  std::array<std::array<double, 3>, kMaxItems> limits;
  std::array<double, 11> usage;  // an allot_usage, in the order of its fields
};

struct Frame {
  Request request;
  Reply reply;

  [[nodiscard]] Operation operation() const { return static_cast<Operation>(request.operation); }
  [[nodiscard]] bool is_on_hold() const { return operation() >= Operation::commit; }
};
static_assert(offsetof(Frame, reply) == 34 * sizeof(double) && sizeof(Frame) == 87 * sizeof(double));

struct Texts {
  std::string key;                 // or the id to find
  std::vector<std::string> words;  // the meters, then each dimension's name and value; or socket and domain
};

struct Call {
  Frame& frame;
  const Texts& texts;
  allot_refusal& refusal;
  const allot_client* client = nullptr;
  std::array<const allot_quota*, kMaxItems> quotas{};
  const allot_stop* stop = nullptr;  // only a call that has one may wait
};

// Any operation but connect, close and sync.
allot_status perform(const Call& call);

}  // namespace allot::node
