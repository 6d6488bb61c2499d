#include "daemon/socket/request.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include <fmt/format.h>

#include "base/text/json_depth.hpp"
#include "base/text/printable.hpp"
#include "ledger/disk/frame.hpp"

namespace allot::server {

Role role_of(const Peer& peer, const config::AccessSettings& access) {
  const auto has = [](const auto& list, auto id) { return std::ranges::find(list, id) != list.end(); };
  if (peer.uid == 0 || peer.uid == geteuid() || has(access.admins, peer.uid)) return Role::admin;
  const bool in_group =
      std::ranges::any_of(peer.groups, [&](gid_t group) { return has(access.groups, group); });
  return in_group || has(access.users, peer.uid) ? Role::user : Role::stranger;
}

Json failure(std::string_view status, const std::string& message) {
  return {{"status", status}, {"message", message}};
}

Json failure_for_current_exception() {
  try {
    throw;
  } catch (const Refused& refused) {
    return failure(refused.status, refused.what());
  } catch (const Json::exception& error) {
    return failure("invalid", error.what());
  } catch (const log::Corrupt& corrupt) {
    return failure("corrupt", corrupt.what());
  } catch (const std::exception& error) {
    return failure("unavailable", error.what());
  }
}

Json parse_request(std::string_view line) {
  if (text::nests_deeper_than(line, kMaxRequestDepth))
    throw Refused("invalid", fmt::format("a request may nest {} levels deep", kMaxRequestDepth));
  Json request = Json::parse(line, nullptr, false);
  if (!request.is_object()) throw Refused("invalid", "a request is one JSON object on one line");
  text_of(request, "op");
  return request;
}

Json parse_body(std::string_view body) {
  constexpr int kMaxBodyDepth = 5;
  if (body.starts_with("\xef\xbb\xbf")) body.remove_prefix(3);
  if (text::trim(body).empty()) return Json::object();
  if (text::nests_deeper_than(body, kMaxBodyDepth)) throw Refused("invalid", "the body nests too deep");
  Json parsed = Json::parse(body, nullptr, false);
  // The parser stops at a zero byte.
  if (parsed.is_discarded() || body.find('\0') != std::string_view::npos)
    throw Refused("invalid", "the body is not JSON");
  return parsed;
}

void allow_only(const Json& object, const std::vector<std::string_view>& fields) {
  if (!object.is_object()) throw Refused("invalid", "expected a JSON object");
  for (const auto& [name, value] : object.items()) {
    if (std::ranges::count(fields, name) != 0) continue;
    throw Refused("invalid",
                  fmt::format("unknown field {}; this takes {}", text::quote(name),
                              fields.empty() ? "none" : fmt::format("{}", fmt::join(fields, ", "))));
  }
}

std::uint64_t whole_number(const Json& request, const char* field) {
  if (!request.contains(field) || !request[field].is_number_unsigned()) {
    throw Refused("invalid", fmt::format("`{}` must be a whole number, not below zero", field));
  }
  return request[field].get<std::uint64_t>();
}

std::string text_of(const Json& request, const char* field, std::optional<std::string> otherwise) {
  constexpr std::size_t kMaxTextBytes = 4096;
  if (otherwise && (!request.contains(field) || request[field].is_null())) return std::move(*otherwise);
  if (!request.contains(field) || !request[field].is_string() ||
      request[field].get_ref<const std::string&>().size() > kMaxTextBytes) {
    throw Refused("invalid", fmt::format("`{}` must be text of at most {} bytes", field, kMaxTextBytes));
  }
  return request[field].get<std::string>();
}

}  // namespace allot::server
