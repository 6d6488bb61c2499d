#include "ledger/crypto/keyring.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <openssl/evp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <cstring>
#include <filesystem>
#include <optional>

#include "ledger/crypto/digest.hpp"
#include "ledger/disk/file.hpp"

namespace allot::crypto {
namespace {

constexpr std::size_t kKeyBytes = 32;
constexpr std::size_t kNonceBytes = 12;
constexpr std::size_t kTagBytes = 16;
constexpr std::size_t kSaltBytes = 8;
// In a record's key number: format version 2, which has a salt. Version 1 was sealed by the data key itself.
constexpr std::uint32_t kSalted = 0x8000'0000;
constexpr std::uint64_t kMaxKeyFileBytes = 1 << 20;
constexpr std::string_view kKeyringMagic = "ALLOTKEY\x01";

using Cipher = std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)>;

const unsigned char* in(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

// Encrypts or decrypts `input` into `output`, leaving only the tag to do.
Cipher run_gcm(bool encrypt, std::string_view key, std::string_view nonce, std::string_view purpose,
               std::string_view input, char* output) {
  static const EVP_CIPHER* const algorithm = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
  Cipher cipher(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  int length = 0;
  if (!EVP_CipherInit_ex2(cipher.get(), algorithm, in(key), in(nonce), encrypt ? 1 : 0, nullptr) ||
      !EVP_CipherUpdate(cipher.get(), nullptr, &length, in(purpose), static_cast<int>(purpose.size())) ||
      !EVP_CipherUpdate(cipher.get(), reinterpret_cast<unsigned char*>(output), &length, in(input),
                        static_cast<int>(input.size()))) {
    throw KeyError("OpenSSL cannot run AES-256-GCM");
  }
  return cipher;
}

// Appends nonce, ciphertext and tag to `out`.
std::string encrypt(std::string out, std::string_view key, std::string_view plain, std::string_view purpose) {
  const std::string nonce = random_bytes(kNonceBytes);
  out += nonce;
  const std::size_t start = out.size();
  out.resize(start + plain.size() + kTagBytes);
  const Cipher cipher = run_gcm(true, key, nonce, purpose, plain, &out[start]);
  int length = 0;
  unsigned char nothing = 0;
  if (!EVP_CipherFinal_ex(cipher.get(), &nothing, &length) ||
      !EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_AEAD_GET_TAG, kTagBytes, &out[start + plain.size()])) {
    throw KeyError("OpenSSL cannot finish AES-256-GCM");
  }
  return out;
}

std::optional<std::string> decrypt(std::string_view key, std::string_view sealed, std::string_view purpose) {
  if (sealed.size() < kNonceBytes + kTagBytes) return std::nullopt;
  std::string plain(sealed.size() - kNonceBytes - kTagBytes, '\0');
  std::string tag(sealed.substr(sealed.size() - kTagBytes));
  const Cipher cipher = run_gcm(false, key, sealed.substr(0, kNonceBytes), purpose,
                                sealed.substr(kNonceBytes, plain.size()), plain.data());
  int length = 0;
  unsigned char nothing = 0;
  if (!EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_AEAD_SET_TAG, kTagBytes, tag.data()) ||
      !EVP_CipherFinal_ex(cipher.get(), &nothing, &length)) {
    return std::nullopt;
  }
  return plain;
}

std::string subkey_of(const std::string& data_key, std::string_view header) {
  return std::string(view(hmac_sha256(data_key, std::string("allot subkey ").append(header))));
}

std::optional<std::string> read_whole(const std::string& path) {
  const auto file = log::File::open_if_present(log::local_disk(), path);
  if (!file) return std::nullopt;
  if (file->size() > kMaxKeyFileBytes)
    throw KeyError(path + " is larger than 1 MiB, so it is not a file of keys");
  std::string bytes(file->size(), '\0');
  bytes.resize(file->read(0, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

enum class OldOwner : std::uint8_t { required, if_allowed };

// The packaged unit forbids chown, so it is not called where it would change nothing.
int keep_owner(const log::File& file, const struct stat& old) {
  if (struct stat now{};
      fstat(file.handle(), &now) == 0 && now.st_uid == old.st_uid && now.st_gid == old.st_gid)
    return 0;
  return fchown(file.handle(), old.st_uid, old.st_gid) == 0 ? 0 : -errno;
}

// A file that exists keeps its owner, its mode and any link to it: root rotates the key that the daemon
// reads.
void replace_private_file(const std::string& name, std::string_view bytes, OldOwner old_owner) {
  namespace fs = std::filesystem;
  const std::string path = fs::weakly_canonical(name);
  const std::string draft = path + ".new";
  log::File file(log::local_disk(), draft, log::Disk::Mode::create);
  fs::permissions(draft, fs::perms::owner_read | fs::perms::owner_write);
  if (struct stat old{}; stat(path.c_str(), &old) == 0) {
    const int kept = keep_owner(file, old);
    if (old_owner == OldOwner::required) log::check_io(kept, "keep the owner of", path);
    if (kept == 0) fs::permissions(draft, fs::status(path).permissions());
  }
  file.write(0, std::as_bytes(std::span(bytes)));
  file.sync();
  fs::rename(draft, path);
  log::sync_directory(log::local_disk(), fs::absolute(path).parent_path());
}

std::vector<std::string> parse_keys(const std::string& text, const std::string& path) {
  std::vector<std::string> keys;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.front() == '#') continue;
    if (line.size() != 2 * kKeyBytes || !std::ranges::all_of(line, absl::ascii_isxdigit)) {
      throw KeyError(
          fmt::format("{}:{}: a key is 64 hex digits; `allot key new FILE` writes one", path, number));
    }
    keys.push_back(boost::algorithm::unhex(std::string(line)));
  }
  return keys;
}

std::vector<std::string> read_keys(const std::string& path) {
  const auto text = read_whole(path);
  if (!text) throw KeyError(fmt::format("the key file {} does not exist", path));
  auto keys = parse_keys(*text, path);
  if (keys.empty()) throw KeyError(fmt::format("the key file {} holds no key", path));
  return keys;
}

struct Unwrapped {
  std::string data_keys;
  bool by_first_key = false;
};

Unwrapped unwrap(std::string_view stored, const std::vector<std::string>& keys, const std::string& path,
                 const std::string& key_file) {
  if (!stored.starts_with(kKeyringMagic)) throw KeyError(path + " is not a keyring of format version 1");
  for (const std::string& key : keys) {
    if (auto plain = decrypt(key, stored.substr(kKeyringMagic.size()), kKeyringMagic)) {
      return {std::move(*plain), key == keys.front()};
    }
  }
  throw KeyError(
      fmt::format("wrong key: none in {} opens {}. Nothing was changed; put back the key that this "
                  "data was last used with",
                  key_file, path));
}

}  // namespace

std::string keyring_path(const std::string& directory) { return directory + "/keyring"; }

std::shared_ptr<const Keyring> Keyring::load(const std::string& directory, const std::string& key_file,
                                             Use use, Lifetime lifetime) {
  const std::string path = keyring_path(directory);
  const auto stored = read_whole(path);
  if (stored && key_file.empty()) {
    throw KeyError(directory +
                   " is encrypted, but no key file was given: set key_file under [encryption], or "
                   "pass --key-file to an offline command");
  }
  if (!stored && (key_file.empty() || use == Use::read)) return nullptr;

  const auto keys = read_keys(key_file);
  Unwrapped ring = stored ? unwrap(*stored, keys, path, key_file) : Unwrapped{};
  if (!ring.by_first_key && use == Use::write) {
    ring.data_keys += random_bytes(kKeyBytes);
    log::make_directories(log::local_disk(), directory);
    replace_private_file(path,
                         encrypt(std::string(kKeyringMagic), keys.front(), ring.data_keys, kKeyringMagic),
                         OldOwner::if_allowed);
  }
  auto keyring = std::make_shared<Keyring>();
  keyring->lifetime_ = lifetime;
  for (std::size_t at = 0; at < ring.data_keys.size(); at += kKeyBytes) {
    keyring->data_keys_.push_back(ring.data_keys.substr(at, kKeyBytes));
  }
  return keyring;
}

Keyring::Subkey Keyring::subkey_to_seal(std::size_t bytes) const {
  const std::scoped_lock lock(mutex_);
  if (left_.records == 0 || left_.bytes < bytes) {
    const std::uint32_t number = static_cast<std::uint32_t>(generation()) | kSalted;
    const std::string header =
        std::string(reinterpret_cast<const char*>(&number), sizeof number) + random_bytes(kSaltBytes);
    sealing_ = {header, subkey_of(data_keys_.back(), header)};
    left_ = lifetime_;
  }
  --left_.records;
  left_.bytes -= std::min<std::uint64_t>(left_.bytes, bytes);
  return sealing_;
}

std::string Keyring::subkey_to_open(std::string_view header, const std::string& data_key) const {
  const std::scoped_lock lock(mutex_);
  if (last_opened_.header != header) last_opened_ = {std::string(header), subkey_of(data_key, header)};
  return last_opened_.key;
}

std::string Keyring::seal(std::string_view plain, std::string_view purpose) const {
  Subkey subkey = subkey_to_seal(plain.size());
  return encrypt(std::move(subkey.header), subkey.key, plain, purpose);
}

std::string Keyring::open(std::string_view sealed, std::string_view purpose) const {
  std::uint32_t number = 0;
  if (sealed.size() >= sizeof number) std::memcpy(&number, sealed.data(), sizeof number);
  const bool salted = (number & kSalted) != 0;
  number &= ~kSalted;
  if (number == 0 || number > generation()) {
    throw KeyError(fmt::format("the keyring has no data key {}: it is older than the data", number));
  }
  const std::string& data_key = data_keys_[number - 1];
  const std::string_view header = sealed.substr(0, sizeof number + (salted ? kSaltBytes : 0));
  auto plain =
      decrypt(salted ? subkey_to_open(header, data_key) : data_key, sealed.substr(header.size()), purpose);
  if (!plain) throw KeyError("the data was altered, or belongs to another keyring");
  return std::move(*plain);
}

std::string Keyring::derive(std::string_view purpose) const {
  return std::string(view(hmac_sha256(data_keys_.back(), purpose)));
}

std::size_t add_key(const std::string& key_file) {
  const std::string old_text = read_whole(key_file).value_or("");
  const std::size_t count = parse_keys(old_text, key_file).size() + 1;
  replace_private_file(key_file, absl::BytesToHexString(random_bytes(kKeyBytes)) + "\n" + old_text,
                       OldOwner::required);
  return count;
}

}  // namespace allot::crypto
