#pragma once

#include "base/table/gunzip.hpp"
#include "billing/facts/splitter.hpp"
#include "daemon/metering/queue/batch.hpp"

namespace allot::metering {

// Why the producer may not send it, if so.
std::optional<std::string> out_of_reach(const config::Principal& producer, const billing::Event& event);

// Reads a request's body into its batch a slice at a time, and refuses what the producer may not send.
class BatchParser {
 public:
  BatchParser(std::shared_ptr<Batch> batch, Body body);
  BatchParser(const BatchParser&) = delete;

  // Reads about so many bytes, as unpacked. Returns whether it has ended: the body is used up, or the batch
  // is refused.
  bool advance(std::size_t bytes);

 private:
  bool feed(std::size_t bytes);
  void add(std::string_view text);

  const std::shared_ptr<Batch> batch_;
  const Body body_;
  std::string_view unread_;
  std::optional<text::Gunzip> gunzip_;
  std::string unpacked_;
  std::size_t fed_bytes_ = 0;
  bool must_open_array_;
  billing::Splitter splitter_;
};

}  // namespace allot::metering
