#pragma once

#include <array>
#include <string>
#include <string_view>

namespace allot::crypto {

using Digest = std::array<char, 32>;

Digest sha256(std::string_view bytes);
Digest hmac_sha256(std::string_view key, std::string_view bytes);
std::string sha256_hex(std::string_view bytes);
std::string random_bytes(std::size_t count);

inline std::string_view view(const Digest& digest) { return {digest.data(), digest.size()}; }

}  // namespace allot::crypto
