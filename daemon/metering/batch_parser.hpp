#pragma once

#include "daemon/metering/batch.hpp"
#include "ledger/billing/splitter.hpp"

namespace allot::metering {

// Reads a request's body into its batch a slice at a time, and refuses what the producer may not send.
class BatchParser {
 public:
  BatchParser(std::shared_ptr<Batch> batch, std::string body, Framing framing);
  BatchParser(const BatchParser&) = delete;

  // Returns whether it has ended: the body is used up, or the batch is refused.
  bool advance(std::size_t bytes);

 private:
  void add(std::string_view text);

  const std::shared_ptr<Batch> batch_;
  const std::string body_;
  const Framing framing_;
  billing::Splitter splitter_;
  std::size_t offset_ = 0;
};

}  // namespace allot::metering
