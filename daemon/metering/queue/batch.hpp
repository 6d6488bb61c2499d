#pragma once

#include "billing/facts/entry.hpp"
#include "daemon/config/principals.hpp"
#include "daemon/metering/queue/backlog.hpp"

#include <deque>
#include <functional>
#include <memory>
#include <string>

namespace allot::metering {

inline constexpr std::size_t kMaxBatchBytes = std::size_t{8} << 20;
inline constexpr std::size_t kMaxBatchEvents = 10'000;

enum class Framing { single, array, lines };

struct Body {
  std::string bytes;
  Framing framing = Framing::single;
  bool gzipped = false;  // never a single event
};

// The events of one request.
struct Batch {
  using Done = std::function<void(std::shared_ptr<const Batch>)>;

  config::PrincipalPtr producer;
  std::deque<std::string> texts;
  std::deque<billing::Entry> entries;
  // If it has a status, the request was refused whole and nothing was stored.
  std::string_view refusal_status;
  std::string refusal_message;
  bool too_large = false;

  // Ingest's own.
  Done done;
  std::size_t unanswered = 0;
  Backlog::Ticket waiting;
  bool quiet = false;  // it is small, and its tenants had nothing waiting

  billing::Entry& add(std::string_view text);
  void refuse(std::string_view status, std::string message);

  [[nodiscard]] std::size_t count(billing::Verdict verdict) const;
  // `ok` only if each event is now a fact; else the verdict that most needs the producer's attention.
  [[nodiscard]] std::string_view status() const;
  // The counts, and `results` in the order of the events.
  [[nodiscard]] std::string answer() const;
};

}  // namespace allot::metering
