#include "client/c/boundary.hpp"

#include <vector>

allot_status allot_name_from_parts(const char* const* parts, size_t count, char name[ALLOT_NAME_SIZE]) {
  using allot::c::require;
  return allot::c::guarded([&] {
    constexpr std::size_t kMaxParts = 8;
    require(name != nullptr, "there is nowhere to put the name");
    name[0] = '\0';
    require(parts != nullptr && count >= 1 && count <= kMaxParts, "a name has 1 to 8 parts");
    require(std::count(parts, parts + count, nullptr) == 0, "a part is NULL");
    const std::string joined = allot::quota_name(std::vector<std::string_view>(parts, parts + count));
    require(joined.size() < ALLOT_NAME_SIZE, "the name is longer than 255 bytes");
    std::memcpy(name, joined.c_str(), joined.size() + 1);
  });
}
