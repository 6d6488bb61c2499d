#include "daemon/socket/request.hpp"
#include "tests/fuzz/target.hpp"

namespace allot::fuzz {
namespace {

int depth_of(const server::Json& value) {
  int deepest = 0;
  if (value.is_structured()) {
    for (const server::Json& member : value) deepest = std::max(deepest, 1 + depth_of(member));
  }
  return deepest;
}

// Returns false for a refusal, which must make an answer of one line.
bool is_taken(const std::function<void()>& read) {
  try {
    read();
    return true;
  } catch (const server::Refused&) {
    const server::Json answer = server::failure_for_current_exception();
    insist(answer.at("status") == "invalid" && answer.dump().find('\n') == std::string::npos,
           "a refusal is `invalid`, on one line");
    return false;
  }
}

bool read_request(std::string_view input) {
  server::Json request;
  if (!is_taken([&] { request = server::parse_request(input); })) return false;
  insist(request.at("op").is_string(), "a request names its operation");
  insist(depth_of(request) <= server::kMaxRequestDepth, "its nesting is bounded");
  for (const char* field : {"quota", "amount", "after"}) {
    is_taken([&] {
      insist(request.value(field, server::Json()) == server::whole_number(request, field),
             "a number is read exactly");
    });
    is_taken([&] { insist(server::text_of(request, field, "").size() <= 4096, "text is bounded"); });
  }
  return true;
}

}  // namespace

Target control() {
  return {read_request,
          {R"({"op":"attach","layout":1})",
           R"({"op":"free","quota":"disk/\u00e9","amount":18446744073709551615,"key":[1,2]})",
           R"({"op":"list","prefix":"a/","after":null})",
           R"({"op":"x","after":-1.5e3,"deep":)" + std::string(30, '[') + std::string(30, ']') + "}"}};
}

}  // namespace allot::fuzz
