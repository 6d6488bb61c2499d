#pragma once

// Encryption at rest. Stored bytes are sealed with data keys; the data keys are sealed with the operator's
// key, in the file `keyring`. A rotation therefore rewrites that one small file, and no history.
//
// AES-GCM allows one key 2^32 random nonces (NIST SP 800-38D, 8.3). So a data key seals nothing itself: each
// sealed record names a salt, which gives a subkey, and the salt is drawn again well before that limit.

#include <cstdint>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace allot::crypto {

class KeyError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Any thread may use it.
class Keyring {
 public:
  enum class Use { read, write };
  // What one subkey may seal.
  struct Lifetime {
    std::uint64_t records;
    std::uint64_t bytes;
  };
  static constexpr Lifetime kLifetime{std::uint64_t{1} << 28, std::uint64_t{64} << 30};

  // Null if `key_file` is empty and `directory` was never encrypted. For writing, makes the keyring, or
  // rotates it if the key file has a new first key. Throws KeyError with nothing changed.
  static std::shared_ptr<const Keyring> load(const std::string& directory, const std::string& key_file,
                                             Use use, Lifetime lifetime = kLifetime);

  // AES-256-GCM under a subkey of the newest data key. `purpose` is authenticated, and must be the same to
  // open.
  std::string seal(std::string_view plain, std::string_view purpose) const;
  std::string open(std::string_view sealed, std::string_view purpose) const;
  // 32 bytes for a store that does its own encryption. They change with each rotation.
  std::string derive(std::string_view purpose) const;
  std::size_t generation() const { return data_keys_.size(); }

 private:
  struct Subkey {
    std::string header;  // the data key's number and the salt, as they begin a sealed record
    std::string key;
  };

  Subkey subkey_to_seal(std::size_t bytes) const;
  std::string subkey_to_open(std::string_view header, const std::string& data_key) const;

  std::vector<std::string> data_keys_;
  Lifetime lifetime_ = kLifetime;
  mutable std::mutex mutex_;  // for all below
  mutable Subkey sealing_;
  mutable Lifetime left_{};
  mutable Subkey last_opened_;
};

std::string keyring_path(const std::string& directory);

// Puts a fresh key first in the file, which is made if need be, and returns how many keys it then has.
std::size_t add_key(const std::string& key_file);

}  // namespace allot::crypto
