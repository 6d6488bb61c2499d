// With a key, each frame of the quota ledger is encrypted, checkpoints too. Its first byte tells it from a
// plain one, so a ledger may begin plain and go on encrypted.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ledger/crypto/keyring.hpp"
#include "ledger/disk/frame.hpp"

namespace allot::ledger {

using Keys = std::shared_ptr<const crypto::Keyring>;  // null: no encryption

std::vector<std::byte> seal_payload(const crypto::Keyring& keys, log::Bytes payload);

class Unsealer {
 public:
  explicit Unsealer(Keys keys) : keys_(std::move(keys)) {}

  // The frame with its payload in the clear, good until the next call. Throws crypto::KeyError.
  log::Frame open(log::Frame frame);

 private:
  Keys keys_;
  std::string plain_;
};

}  // namespace allot::ledger
