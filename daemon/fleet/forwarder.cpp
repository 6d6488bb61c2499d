#include "daemon/fleet/forwarder.hpp"

#include <spdlog/spdlog.h>

#include "base/text/json_depth.hpp"
#include "base/text/printable.hpp"
#include "billing/pricing/stamp.hpp"
#include "daemon/clock/sleep.hpp"
#include "daemon/etcd/files.hpp"
#include "daemon/metering/billing_state.hpp"

namespace allot::fleet {

namespace {

constexpr std::chrono::milliseconds kForwardEvery(200);
constexpr std::chrono::seconds kForwardRetry(1);
constexpr std::chrono::seconds kForwardTimeout(10);
// A batch ends with the record that passes either.
constexpr std::size_t kForwardEvents = 2000;
constexpr std::size_t kForwardBytes = 1 << 20;
constexpr std::size_t kMaxReceiptBytes = 16 << 20;
constexpr int kMaxReceiptDepth = 32;
constexpr std::string_view kCursorPrefix = "sent-to-";

std::filesystem::path cursor_path(const server::HostedDomain& hosted, const std::string& to) {
  return hosted.data_dir / "fleet" / fmt::format("{}{}.json", kCursorPrefix, to);
}

std::string first_refusal(const nlohmann::json& reply) {
  for (const nlohmann::json& result : reply.value("results", nlohmann::json::array())) {
    if (result.contains("message") && !result.contains("set_aside")) return result["message"];
  }
  return reply.value("message", "");
}

[[noreturn]] void throw_refusal(const std::string& url, const nlohmann::json& reply) {
  throw http::Unreachable(
      fmt::format("{} answered {}: {}", url, reply.value("status", "?"), first_refusal(reply)));
}

}  // namespace

std::string billing_digest(const config::FleetSettings& fleet, const std::string& domain) {
  std::map<std::string, std::string> hosts;
  for (const config::BillingHost& each : fleet.billing) {
    for (const std::string& tenant : each.tenants) {
      if (each.domain == domain) hosts[tenant] = each.host;
    }
  }
  return crypto::sha256_hex(nlohmann::json(hosts).dump());
}

void forget_former_billing_hosts(const config::FleetSettings& fleet, const server::HostedDomain& hosted) {
  std::set<std::filesystem::path> former;
  std::error_code if_missing;
  for (const auto& file : std::filesystem::directory_iterator(hosted.data_dir / "fleet", if_missing)) {
    if (file.path().filename().native().starts_with(kCursorPrefix)) former.insert(file.path());
  }
  for (const config::BillingHost& to : fleet.billing) {
    if (to.domain == hosted.domain) former.erase(cursor_path(hosted, to.host));
  }
  for (const std::filesystem::path& path : former) std::filesystem::remove(path);
}

Forwarder::Forwarder(const config::FleetSettings& fleet, const config::BillingHost& to,
                     const server::HostedDomain& hosted)
    : fleet_(fleet),
      to_(to),
      metering_(hosted.metering),
      cursor_path_(cursor_path(hosted, to.host)),
      thread_([this] { run(); }) {}

Forwarder::~Forwarder() {
  const std::scoped_lock lock(mutex_);
  stop_.request_stop();
  if (client_) client_->interrupt();
}

Forwarding Forwarder::progress() const {
  const std::scoped_lock lock(mutex_);
  return progress_;
}

void Forwarder::run() {
  pthread_setname_np(pthread_self(), "allot-forward");
  for (;;) {
    std::string problem;
    bool has_more = false;
    try {
      if (metering::Service* service = metering_.started()) {
        forward(*service);
        has_more = send_sums(*service);
      }
    } catch (const std::exception& error) {
      problem = text::printable(error.what());
    }
    std::unique_lock lock(mutex_);
    if (!stop_.stop_requested() && std::exchange(progress_.problem, problem) != problem) {
      problem.empty() ? spdlog::info("usage reaches {} again", to_.host)
                      : spdlog::error("cannot send usage to {}: {}", to_.host, problem);
    }
    lock.unlock();
    if (has_more && !stop_.stop_requested()) continue;
    if (!sleep_unless_stopped(stop_.get_token(), problem.empty() ? kForwardEvery : kForwardRetry)) return;
  }
}

// A cursor into another log, or from when tenants were billed elsewhere, says nothing, even if they move
// back.
void Forwarder::load_cursor(const billing::FactLog& facts) {
  CursorRecord cursor{fmt::format("{:016x}", facts.id()), billing_digest(fleet_, to_.domain)};
  if (const std::optional<std::string> text = read_if_present(cursor_path_)) {
    const auto stored = decode<CursorRecord>(*text, cursor_path_.native());
    if (stored.facts == cursor.facts && stored.tenants == cursor.tenants &&
        stored.position <= facts.durable())
      cursor = stored;
    if (cursor != stored) std::filesystem::remove(cursor_path_);
  }
  counted_to_ = cursor.position;
  cursor_ = std::move(cursor);
  const std::scoped_lock lock(mutex_);
  progress_.through_ms = cursor_->through_ms;
}

bool Forwarder::is_theirs(const billing::FactRecord& record) const {
  return !record.facts.empty() && fleet_.billing_host(to_.domain, record.tenant) == &to_;
}

void Forwarder::forward(const metering::Service& service) {
  const billing::FactLog& facts = service.facts();
  if (!cursor_) load_cursor(facts);
  const std::int64_t through_ms = service.rolled_up_through_ms();
  const std::int64_t prices_ms = service.rolled_up_prices_ms();
  const log::Position end = facts.durable();
  if (cursor_->position < end) {
    count_to(facts, end);
    billing::RecordReader reader = facts.reader();
    reader.seek(cursor_->position);
    while (cursor_->position < end && !stop_.stop_requested()) send_batch(reader, end);
  }
  if (cursor_->position != end || through_ms == 0) return;
  // Later times are stored with the next batch.
  if (std::exchange(cursor_->through_ms, through_ms) == 0) replace_file(cursor_path_, encode(*cursor_));
  const std::scoped_lock lock(mutex_);
  progress_.through_ms = through_ms;
  progress_.prices_ms = prices_ms;
}

void Forwarder::count_to(const billing::FactLog& facts, log::Position end) {
  billing::RecordReader reader = facts.reader();
  reader.seek(counted_to_);
  for (billing::FactRecord record; !stop_.stop_requested() && reader.next(record, end);
       counted_to_ = record.end) {
    const std::scoped_lock lock(mutex_);
    progress_.unsent += is_theirs(record) ? record.facts.size() : 0;
  }
}

void Forwarder::send_batch(billing::RecordReader& reader, log::Position end) {
  std::string events;
  std::size_t count = 0;
  CursorRecord next = *cursor_;
  for (billing::FactRecord record; count < kForwardEvents && events.size() < kForwardBytes;) {
    const bool more = reader.next(record, end);
    next.position = more ? record.end : end;
    if (!more) break;
    if (!is_theirs(record)) continue;
    for (const billing::Fact& fact : record.facts) {
      // A former billing host has other hosts' facts. The new one finds their second charges for itself.
      if (billing::is_second_charge(fact)) continue;
      std::string_view host = billing::charged_on(fact);
      if (host.empty()) host = fleet_.host;
      events.append(billing::forwarded_event(record.tenant, fact, host == to_.host ? "" : host)) += '\n';
    }
    count += record.facts.size();
  }
  if (!events.empty()) {
    post_events(events);
    replace_file(cursor_path_, encode(next));
  }
  cursor_ = std::move(next);
  const std::scoped_lock lock(mutex_);
  progress_.unsent -= count;
}

bool Forwarder::send_sums(metering::Service& service) {
  std::optional<metering::OutgoingSums::Message> message;
  service.with_state([&](metering::BillingState& state) { message = state.next_sums_for(to_.host); });
  if (!message) return false;
  const auto note_answer = [&](const nlohmann::json& answer) {
    service.with_state([&](metering::BillingState& state) {
      message->has_more |= state.on_sums_answered(to_.host, answer);
    });
  };
  try {
    // The sums of a new range replace the last one's, so its facts go first.
    forward(service);
    if (stop_.stop_requested()) return false;
    const nlohmann::json answer = post("/v1/fleet/sums", "application/json", message->body);
    if (answer.value("status", "") != "ok") throw_refusal(to_.url, answer);
    note_answer(answer);
  } catch (const std::exception&) {
    note_answer(nullptr);
    throw;
  }
  return message->has_more;
}

nlohmann::json Forwarder::post(const char* path, const char* media_type, const std::string& content) {
  if (!client_) {
    const std::scoped_lock lock(mutex_);
    client_ = std::make_unique<http::WebClient>(to_.url, to_.tls, kForwardTimeout);
  }
  const http::Post request{
      path,
      {{"Content-Type", media_type}, {"Authorization", "Bearer " + read_secret(to_.token_file)}},
      content,
      kForwardTimeout};
  std::string body;
  int status = 0;
  try {
    status = client_
                 ->post(request,
                        [&](std::string_view bytes) { return body.append(bytes).size() <= kMaxReceiptBytes; })
                 .status;
  } catch (const http::RequestFailed& failure) {
    throw http::Unreachable(fmt::format("no answer from {} ({})", to_.url, failure.what()));
  }
  if (body.size() > kMaxReceiptBytes || text::nests_deeper_than(body, kMaxReceiptDepth))
    throw http::Unreachable(fmt::format("the answer from {} is too large, or nests too deep", to_.url));
  auto reply = nlohmann::json::parse(body, nullptr, false);
  if (!reply.is_object()) throw http::Unreachable(fmt::format("{} answered with HTTP {}", to_.url, status));
  return reply;
}

// An invalid or conflicting fact is on disk there too, set aside for an operator.
void Forwarder::post_events(const std::string& events) {
  const nlohmann::json reply = post("/v1/events", "application/x-ndjson", events);
  const int set_aside = reply.value("invalid", 0) + reply.value("conflict", 0);
  if (reply.value("accepted", 0) + reply.value("duplicate", 0) + set_aside !=
      std::ranges::count(events, '\n'))
    throw_refusal(to_.url, reply);
  if (set_aside != 0) {
    spdlog::error(
        "{} set {} of this host's facts aside; see `allot dead-letters list` and `allot conflicts list` "
        "there",
        to_.host, set_aside);
  }
}

}  // namespace allot::fleet
