// A request on the control socket: one line of JSON with an "op", answered by one line with a "status".
#pragma once

#include <sys/types.h>

#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "daemon/config/settings.hpp"
#include "shm/layout/mapping.hpp"

namespace allot::server {

using Json = nlohmann::json;

inline constexpr std::size_t kMaxRequestBytes = 64 << 20;
inline constexpr int kMaxRequestDepth = 32;

struct Peer {
  uid_t uid;
  pid_t pid;
  std::vector<gid_t> groups;

  [[nodiscard]] std::string describe() const { return "uid " + std::to_string(uid); }
};

// A producer is let in only by a [[principal]], and only to metering.
enum class Role { stranger, producer, user, admin };
Role role_of(const Peer& peer, const config::AccessSettings& access);

// Thrown by a route, or by the work that it hands to a worker, to answer with a status.
struct Refused : std::runtime_error {
  Refused(std::string_view status, const std::string& message)
      : std::runtime_error(message), status(status) {}
  std::string_view status;
};

Json failure(std::string_view status, const std::string& message);
// The answer for the exception that is being handled.
Json failure_for_current_exception();

// Throws Refused.
Json parse_request(std::string_view line);
// An HTTP request's, of which an empty one is an empty object. Throws Refused.
Json parse_body(std::string_view body);
// Throws Refused for any other member: a misspelt "amount" in a commit would otherwise spend the whole hold.
void allow_only(const Json& object, const std::vector<std::string_view>& fields);
// Both throw Refused, naming the field.
std::uint64_t whole_number(const Json& request, const char* field);
std::string text_of(const Json& request, const char* field,
                    std::optional<std::string> otherwise = std::nullopt);

// May be copied, and called once from any thread.
class Reply {
 public:
  using Send = std::function<void(Json, std::vector<shm::Descriptor>)>;
  explicit Reply(Send send) : send_(std::move(send)) {}
  void operator()(Json answer, std::vector<shm::Descriptor> files = {}) const {
    send_(std::move(answer), std::move(files));
  }

 private:
  Send send_;
};

// Runs on the thread of the caller's dispatcher, and must not block it.
using Route = std::function<void(const Json& request, const Peer& peer, const Reply& reply)>;

}  // namespace allot::server
