#include "ledger/quota/sealing.hpp"

#include <algorithm>

namespace allot::ledger {
namespace {

constexpr std::byte kSealedMark{0xff};  // where a plain payload has its version
constexpr std::string_view kSealPurpose = "allot quotas";

std::string_view as_chars(log::Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

std::vector<std::byte> seal_payload(const crypto::Keyring& keys, log::Bytes payload) {
  const std::string marked = static_cast<char>(kSealedMark) + keys.seal(as_chars(payload), kSealPurpose);
  const log::Bytes bytes = std::as_bytes(std::span(marked));
  return {bytes.begin(), bytes.end()};
}

log::Frame Unsealer::open(log::Frame frame) {
  if (frame.payload.empty() || frame.payload[0] != kSealedMark) return frame;
  if (!keys_)
    throw crypto::KeyError(std::string(frame.file) +
                           " is encrypted, but the ledger's keyring file is missing");
  plain_ = keys_->open(as_chars(frame.payload.subspan(1)), kSealPurpose);
  frame.payload = std::as_bytes(std::span(plain_));
  return frame;
}

}  // namespace allot::ledger
