#pragma once

// Encryption at rest. Stored bytes are sealed with data keys; the data keys are sealed with the operator's
// key, in the file `keyring`. A rotation therefore rewrites that one small file, and no history.

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace allot::crypto {

class KeyError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Immutable, so any thread may use it.
class Keyring {
 public:
  enum class Use { read, write };

  // Null if `key_file` is empty and `directory` was never encrypted. For writing, makes the keyring, or
  // rotates it if the key file has a new first key. Throws KeyError with nothing changed.
  static std::shared_ptr<const Keyring> load(const std::string& directory, const std::string& key_file,
                                             Use use);

  // AES-256-GCM under the newest data key. `purpose` is authenticated, and must be the same to open.
  std::string seal(std::string_view plain, std::string_view purpose) const;
  std::string open(std::string_view sealed, std::string_view purpose) const;
  // 32 bytes for a store that does its own encryption. They change with each rotation.
  std::string derive(std::string_view purpose) const;
  std::size_t generation() const { return data_keys_.size(); }

 private:
  std::vector<std::string> data_keys_;
};

std::string keyring_path(const std::string& directory);

// Puts a fresh key first in the file, which is made if need be, and returns how many keys it then has.
std::size_t add_key(const std::string& key_file);

}  // namespace allot::crypto
