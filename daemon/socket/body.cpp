// simdjson reads HTTP bodies, since nlohmann's parser would take longer than the decision.
#include <simdjson.h>

#include "base/text/printable.hpp"
#include "daemon/socket/request.hpp"

namespace allot::server {
namespace {

constexpr int kMaxBodyDepth = 5;

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it.
Json to_json(simdjson::dom::element element, int depth) {
  using Type = simdjson::dom::element_type;
  if (depth == kMaxBodyDepth && (element.is_object() || element.is_array()))
    throw Refused("invalid", "the body nests too deep");
  switch (element.type()) {
    case Type::OBJECT: {
      Json::object_t members;
      for (const auto [name, value] : simdjson::dom::object(element))
        members.insert_or_assign(std::string(name), to_json(value, depth + 1));
      return members;
    }
    case Type::ARRAY: {
      Json::array_t items;
      for (const simdjson::dom::element item : simdjson::dom::array(element))
        items.push_back(to_json(item, depth + 1));
      return items;
    }
    case Type::STRING:
      return std::string_view(element);
    case Type::INT64:
    case Type::UINT64:
      return element.is_uint64() ? Json(std::uint64_t(element)) : Json(std::int64_t(element));
    case Type::DOUBLE:
      return double(element);
    case Type::BOOL:
      return bool(element);
    default:
      return nullptr;
  }
}

}  // namespace

Json parse_body(std::string_view body) {
  if (body.starts_with("\xef\xbb\xbf")) body.remove_prefix(3);
  if (text::trim(body).empty()) return Json::object();
  thread_local simdjson::dom::parser parser;
  simdjson::dom::element root;
  const simdjson::error_code error = parser.parse(body.data(), body.size()).get(root);
  if (error == simdjson::SUCCESS) return to_json(root, 0);
  throw Refused("invalid", error == simdjson::DEPTH_ERROR ? "the body nests too deep"
                           : error == simdjson::NUMBER_ERROR
                               ? "the body is not JSON, or has a number that is too large"
                               : "the body is not JSON");
}

}  // namespace allot::server
