#include "daemon/etcd/etcd.hpp"

#include <fmt/core.h>

#include "base/text/json_depth.hpp"
#include "base/text/printable.hpp"
#include "daemon/etcd/files.hpp"

namespace allot::fleet {
namespace {

constexpr std::size_t kItemsPerPage = 128;
constexpr std::size_t kMaxAnswerBytes = 256 << 20;
constexpr int kMaxAnswerDepth = 32;
constexpr const char* kStatusPath = "/v3/maintenance/status";

// Each is an answer, and every other member would give the same.
struct Compacted : std::exception {};
struct StatusDenied : std::exception {};

// Discarded if it is not JSON.
Json parse_answer(std::string_view line) {
  return Json::parse(text::nests_deeper_than(line, kMaxAnswerDepth) ? "" : line, nullptr, false);
}

std::string with_cure(const std::string& error) {
  if (!error.ends_with("database space exceeded")) return error;
  return error + "; compact its history, then run `etcdctl defrag --cluster` and `etcdctl alarm disarm`";
}

// etcd turns these down before it does anything.
bool asks_for_token(std::string_view message) {
  return std::ranges::any_of(
      std::array{"invalid auth token", "user name is empty", "auth store is old"},
      [&](const char* words) { return message.find(words) != std::string_view::npos; });
}

// A stream's error is an object, and any other's a string.
std::string error_in(const Json& reply) {
  const Json error = reply.value("error", Json());
  if (error.is_object()) return error.value("message", "an error with no message");
  return reply.contains("code") ? reply.value("message", "an error with no message") : "";
}

}  // namespace

Etcd::Etcd(Cluster& cluster, std::chrono::milliseconds timeout)
    : cluster_(cluster), timeout_(timeout), connections_(cluster.settings.endpoints.size()) {}

void Etcd::send(std::size_t endpoint, const char* path, const std::string& request,
                std::chrono::milliseconds patience, const Receive& receive) {
  if (!connections_[endpoint]) {
    auto opened = std::make_unique<http::WebClient>(cluster_.settings.endpoints[endpoint],
                                                    cluster_.settings.tls, timeout_);
    const std::scoped_lock lock(mutex_);
    connections_[endpoint] = std::move(opened);
  }
  // With the second, a member that has lost its leader refuses at once, and ends its watches.
  http::Post message{
      path, {{"Content-Type", "application/json"}, {"Grpc-Metadata-Hasleader", "true"}}, request, patience};
  // Without it, etcd takes a request that has no token for one from its own gateway's certificate.
  message.headers.emplace_back("Accept", "application/json");
  if (token_ && !token_->empty()) message.headers.emplace_back("Authorization", *token_);
  ++cluster_.requests;
  http::AnswerHead answer;
  try {
    answer = connections_[endpoint]->post(message, receive);
  } catch (const Failure& failure) {
    // etcd holds a request whose token is from a later point of its log, as after a restore.
    if (failure.sent) token_.reset();
    throw;
  }
  // The gateway's own errors are JSON.
  if (answer.status != 404 || answer.content_type.starts_with("application/json")) return;
  throw Failure(
      "it has no JSON gateway (HTTP 404); put `enable-grpc-gateway: true` in etcd's config file, or "
      "start it with --enable-grpc-gateway",
      false);
}

Json Etcd::post(std::size_t endpoint, const char* path, const std::string& request) {
  std::string body;
  send(endpoint, path, request, timeout_, [&](std::string_view bytes) {
    body += bytes;
    return body.size() <= kMaxAnswerBytes;
  });
  if (body.size() > kMaxAnswerBytes) throw Failure("its answer is larger than 256 MiB", true);
  Json reply = parse_answer(std::string_view(body).substr(0, body.find('\n')));
  if (!reply.is_object()) throw Failure("it answered " + text::quote(text::trim(body)), true);
  const std::string error = error_in(reply);
  if (error.ends_with("required revision has been compacted")) throw Compacted();
  if (error.ends_with("permission denied") && path == std::string_view(kStatusPath)) throw StatusDenied();
  if (!error.empty()) throw Failure(with_cure(error), error != "etcdserver: no leader");
  if (reply.contains("result")) reply = Json(reply["result"]);
  if (!reply.contains("header")) throw Failure("its answer is not etcd's", true);
  return reply;
}

void Etcd::authenticate(std::size_t endpoint) {
  const config::FleetSettings& settings = cluster_.settings;
  if (token_ || settings.user.empty()) return;
  try {
    const Json credentials{{"name", settings.user}, {"password", read_secret(settings.password_file)}};
    token_ = post(endpoint, "/v3/auth/authenticate", credentials.dump()).value("token", "");
  } catch (const Failure& failure) {
    // So that hosts can be given their passwords before etcd asks for them.
    if (failure.what() != std::string_view("etcdserver: authentication is not enabled"))
      throw Failure(failure.what(), false);
    token_ = "";
  }
}

Json Etcd::call_as_user(std::size_t endpoint, const char* path, const std::string& request) {
  for (bool renewed = !token_;; renewed = true) {
    authenticate(endpoint);
    try {
      return post(endpoint, path, request);
    } catch (const Failure& failure) {
      if (!asks_for_token(failure.what())) throw;
      token_.reset();
      if (renewed) throw;
    }
  }
}

std::string Etcd::pass_over(std::size_t endpoint, const Failure& failure) {
  ++cluster_.errors;
  std::size_t expected = endpoint;
  cluster_.endpoint.compare_exchange_strong(expected, (endpoint + 1) % connections_.size());
  return fmt::format("etcd at {}: {}", cluster_.settings.endpoints[endpoint],
                     text::printable(failure.what()));
}

Json Etcd::call(const char* path, const std::string& request, bool repeatable) {
  const auto deadline = std::chrono::steady_clock::now() + timeout_;
  const std::size_t first = cluster_.endpoint;
  for (std::size_t tried = 0;;) {
    const std::size_t endpoint = (first + tried) % connections_.size();
    try {
      return call_as_user(endpoint, path, request);
    } catch (const Failure& failure) {
      const std::string problem = pass_over(endpoint, failure);
      if ((failure.sent && !repeatable) || ++tried == connections_.size() ||
          std::chrono::steady_clock::now() >= deadline) {
        throw Unreachable(problem);
      }
    }
  }
}

TransactionResult Etcd::run(const Transaction& transaction) {
  return TransactionResult::from(call("/v3/kv/txn", transaction.text(), !transaction.writes()));
}

void Etcd::for_each(const std::string& prefix, const std::function<void(const KeyValue&)>& visit) {
  for (std::string from = prefix;;) {
    const TransactionResult result = run(Transaction().list(prefix, from, kItemsPerPage));
    const StepResult& page = result.steps.at(0);
    for (const KeyValue& item : page.items) visit(item);
    if (!page.more) return;
    from = page.items.back().key + '\0';
  }
}

LeaseId Etcd::grant(std::chrono::seconds ttl) {
  return number_in(call("/v3/lease/grant", Json{{"TTL", std::to_string(ttl.count())}}.dump(), true), "ID");
}

bool Etcd::keep_alive(LeaseId lease) {
  return number_in(call("/v3/lease/keepalive", Json{{"ID", std::to_string(lease)}}.dump(), true), "TTL") > 0;
}

void Etcd::revoke(LeaseId lease) {
  call("/v3/lease/revoke", Json{{"ID", std::to_string(lease)}}.dump(), false);
}

void Etcd::compact(Revision revision) try {
  call("/v3/kv/compaction", Json{{"revision", std::to_string(revision)}}.dump(), false);
} catch (const Compacted&) {
  return;  // somebody else has gone further
}

bool Etcd::is_compacted(const std::string& key, Revision revision) try {
  call("/v3/kv/txn", Transaction().get_at(key, revision).text(), true);
  return false;
} catch (const Compacted&) {
  return true;
}

std::optional<MemberStatus> Etcd::status() try {
  const Json reply = call(kStatusPath, "{}", true);
  return MemberStatus{number_in(reply["header"], "revision"), number_in(reply, "raftIndex")};
} catch (const StatusDenied&) {
  return std::nullopt;
}

std::uint64_t Etcd::times_connected() const {
  std::uint64_t times = 0;
  for (const auto& connection : connections_) times += connection ? connection->times_connected() : 0;
  return times;
}

void Etcd::watch(const std::string& prefix, Revision from, std::chrono::milliseconds patience,
                 const std::function<bool(const Json&)>& visit) {
  Json request;
  (request["create_request"] = prefix_range(prefix))["start_revision"] = std::to_string(from);
  const std::size_t endpoint = cluster_.endpoint;
  std::string pending;
  std::string error;
  bool began = false;
  const auto receive = [&](std::string_view bytes) {
    pending += bytes;
    for (std::size_t end = 0; (end = pending.find('\n')) != std::string::npos; pending.erase(0, end + 1)) {
      const Json line = parse_answer(std::string_view(pending).substr(0, end));
      if (!line.is_object() || !line.contains("result")) return false;
      error = line["result"].value("cancel_reason", "");
      began = error.empty();
      if (!began || !visit(line["result"])) return false;
    }
    return pending.size() <= kMaxAnswerBytes;
  };
  try {
    authenticate(endpoint);
    send(endpoint, "/v3/watch", request.dump(), patience, receive);
    if (!began) throw Failure(error.empty() ? "it answered " + text::quote(pending) : error, false);
  } catch (const Failure& failure) {
    if (began) return;
    token_.reset();  // a watch does not say that its token has expired
    throw Unreachable(pass_over(endpoint, failure));
  }
}

void Etcd::interrupt() {
  const std::scoped_lock lock(mutex_);
  for (const auto& connection : connections_) {
    if (connection) connection->interrupt();
  }
}

}  // namespace allot::fleet
