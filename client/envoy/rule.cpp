#include "client/envoy/rule.hpp"

#include "base/text/bad_input.hpp"
#include "base/text/printable.hpp"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <allot/name.hpp>
#include <allot/result.hpp>

#include <algorithm>

namespace allot::envoy {

Rule::Rule(std::string domain, std::vector<std::string> keys, std::string_view quota, rls::Unit unit)
    : domain_(std::move(domain)), keys_(std::move(keys)), unit_(unit) {
  constexpr std::size_t kMaxParts = 8;
  if (quota.size() > kMaxNameBytes)
    throw text::BadInput(fmt::format("it is longer than {} bytes", kMaxNameBytes));
  const std::vector<std::string> parts = absl::StrSplit(std::string(quota), '/');
  if (parts.size() > kMaxParts) throw text::BadInput(fmt::format("it has more than {} parts", kMaxParts));
  for (const std::string& part : parts) parts_.push_back(read_part(part));
}

Rule::Part Rule::read_part(std::string_view part) const {
  if (part.empty()) throw text::BadInput("it has an empty part");
  if (part.find('*') != std::string_view::npos)
    throw text::BadInput(fmt::format("in place of *, write a key in braces, such as {{{}}}", keys_.front()));
  if (part.find_first_of("{}") == std::string_view::npos) return std::string(part);
  if (part.rfind('{') != 0 || part.find('}') != part.size() - 1)
    throw text::BadInput("a key in braces must be a whole part, between slashes");

  const std::string_view key = part.substr(1, part.size() - 2);
  const auto count = std::ranges::count(keys_, key);
  if (count == 0) {
    throw text::BadInput(
        fmt::format("{} is not among its keys ({})", text::quote(key), fmt::join(keys_, ", ")));
  }
  if (count > 1) throw text::BadInput(fmt::format("{} is among its keys more than once", text::quote(key)));
  return static_cast<int>(std::ranges::find(keys_, key) - keys_.begin());
}

bool Rule::matches(std::string_view domain, const rls::Descriptor& descriptor) const {
  return domain == domain_ &&
         std::equal(keys_.begin(), keys_.end(), descriptor.entries().begin(), descriptor.entries().end(),
                    [](const std::string& key, const rls::Entry& entry) { return key == entry.key(); });
}

bool Rule::matches_same_as(const Rule& other) const {
  return domain_ == other.domain_ && keys_ == other.keys_;
}

std::string Rule::quota_for(const rls::Descriptor& descriptor) const {
  std::string name;
  for (const Part& part : parts_) {
    if (!name.empty()) name += '/';
    if (const int* const entry = std::get_if<int>(&part)) {
      name += quota_name({descriptor.entries(*entry).value()});
    } else {
      name += std::get<std::string>(part);
    }
  }
  return name;
}

}  // namespace allot::envoy
