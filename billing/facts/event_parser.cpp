// Reads CloudEvents 1.0 in the JSON format. simdjson's on-demand interface checks only what is visited, so
// every value is visited.

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <charconv>

#include "base/text/decimal.hpp"
#include "billing/facts/calendar.hpp"
#include "billing/facts/event.hpp"

namespace allot::billing {
namespace {

namespace od = simdjson::ondemand;

struct TooDeep {};
struct Malformed {
  std::string why;
};

std::string_view number_token(od::value& value) {
  const std::string_view raw = value.raw_json_token();
  const std::string_view token = raw.substr(0, raw.find_last_not_of(" \t\r\n") + 1);
  if (value.get_double().error()) throw Malformed{fmt::format("{:.40} is not a number", token)};
  return token;
}

void require_distinct(std::vector<std::string_view>& names) {
  std::ranges::sort(names);
  const auto twice = std::ranges::adjacent_find(names);
  if (twice != names.end()) throw Malformed{fmt::format("the member \"{:.80}\" appears twice", *twice)};
}

// Calls visit(name, value) for each member.
template <class Visit>
void each_member(od::object object, Visit visit) {
  std::vector<std::string_view> names;
  names.reserve(8);
  for (od::field field : object) {
    names.push_back(field.unescaped_key().value());
    visit(names.back(), field.value());
  }
  require_distinct(names);
}

std::string canonical(od::value value, int depth) {
  const od::json_type type = value.type();
  if (type == od::json_type::string) return json_string(value.get_string().value());
  if (type == od::json_type::boolean) return value.get_bool().value() ? "true" : "false";
  if (type == od::json_type::number) {
    const std::string_view token = number_token(value);
    const auto exact = Decimal::parse(token);
    return exact ? exact->text() : std::string(token);
  }
  if (type == od::json_type::null) {
    if (!value.is_null().value()) throw Malformed{"a bare word is not a value"};
    return "null";
  }
  if (depth >= kMaxEventDepth) throw TooDeep();
  if (type == od::json_type::array) {
    std::string out = "[";
    for (od::value item : value.get_array())
      out.append(out.size() > 1 ? "," : "").append(canonical(item, depth + 1));
    return out += ']';
  }
  std::vector<JsonMember> members;
  each_member(value.get_object(), [&](std::string_view name, od::value item) {
    members.push_back({std::string(name), canonical(item, depth + 1)});
  });
  return members.empty() ? "{}" : json_object(members);
}

bool has_control(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char c) { return c < 0x20 || c == 0x7f; });
}

bool is_json_type(std::string_view media_type) {
  const std::string bare =
      absl::AsciiStrToLower(std::string(media_type.substr(0, media_type.find_first_of("; "))));
  return bare.empty() || bare.ends_with("/json") || bare.ends_with("+json");
}

// One pass over one event. A fault of the envelope is reported before any fault of the usage in it.
class EventWalk {
 public:
  explicit EventWalk(Event& event) : event_(event) {}

  void read_envelope(od::object object) {
    each_member(object, [&](std::string_view name, od::value value) { read_attribute(name, value); });
  }

  void read_data(od::object object) {
    each_member(object, [&](std::string_view name, od::value value) { read_datum(name, value); });
  }

  // The JSON object that `data_base64` holds, if it does.
  std::optional<std::string> decoded_data() {
    if (!base64_) return std::nullopt;
    std::string bytes;
    if (has_data_) bad_envelope("it has both data and data_base64");
    if (!absl::Base64Unescape(*base64_, &bytes)) bad_envelope("data_base64 is not base64");
    if (is_json_type(media_type_) && absl::StripLeadingAsciiWhitespace(bytes).substr(0, 1) == "{")
      return bytes;
    event_.details.push_back({"data_base64", json_string(*base64_)});
    return std::nullopt;
  }

  Problem finish() {
    if (spec_version_ != "1.0") bad_envelope("specversion must be \"1.0\"");
    if (event_.id.empty()) bad_envelope("id is required");
    if (event_.source.empty()) bad_envelope("source is required");
    if (event_.meter.empty()) bad_envelope("type is required");
    if (event_.tenant.empty()) bad_usage("subject is required: it names the tenant");
    if (time_.empty()) {
      bad_usage("time is required");
    } else if (const auto time = parse_timestamp(time_)) {
      event_.time = *time;
    } else {
      bad_envelope(fmt::format("time \"{:.60}\" is not RFC 3339, such as 2024-09-03T10:00:00Z", time_));
    }
    std::ranges::sort(event_.dimensions, {}, &JsonMember::name);
    std::ranges::sort(event_.details, {}, &JsonMember::name);
    return envelope_ ? envelope_ : usage_;
  }

 private:
  void bad_envelope(std::string why) {
    if (!envelope_) envelope_ = {"invalid_envelope", "not a valid CloudEvent: " + std::move(why)};
  }
  void bad_usage(std::string why) {
    if (!usage_) usage_ = {"invalid_usage", std::move(why)};
  }

  std::string* text_attribute(std::string_view name) {
    if (name == "id") return &event_.id;
    if (name == "source") return &event_.source;
    if (name == "type") return &event_.meter;
    if (name == "subject") return &event_.tenant;
    if (name == "time") return &time_;
    if (name == "specversion") return &spec_version_;
    if (name == "datacontenttype") return &media_type_;
    return name == "dataschema" ? &data_schema_ : nullptr;
  }

  void read_attribute(std::string_view name, od::value value) {
    const od::json_type type = value.type();
    if (type == od::json_type::null) {
      canonical(value, 1);  // the same as an absent attribute
    } else if (std::string* field = text_attribute(name)) {
      read_text_attribute(name, value, *field);
    } else if (name == "data") {
      has_data_ = true;
      if (type == od::json_type::object) return read_data(value.get_object());
      event_.details.push_back({"data", canonical(value, 1)});
    } else if (name == "data_base64" && type == od::json_type::string) {
      base64_ = value.get_string().value();
    } else if (name == kForwardedAttribute && type == od::json_type::string) {
      read_forwarded(value.get_string());
    } else if (name == kChargedAttribute && type == od::json_type::string) {
      event_.charged = Decimal::parse(value.get_string().value()).value_or(0).text();
    } else if (name == kHostAttribute) {
      read_text_attribute(name, value, event_.charged_on);
    } else {
      check_extension(name, value);
    }
  }

  void read_text_attribute(std::string_view name, od::value value, std::string& field) {
    if (value.type() != od::json_type::string) {
      canonical(value, 1);
      return bad_envelope(fmt::format("{} must be a string", name));
    }
    const std::string_view text = value.get_string();
    const std::size_t limit = &field == &event_.tenant ? kMaxTenantBytes : kMaxAttributeBytes;
    if (text.empty()) return bad_envelope(fmt::format("{} is empty", name));
    if (has_control(text)) return bad_envelope(fmt::format("{} has a control character", name));
    if (text.size() > limit)
      return bad_envelope(fmt::format("{} is over the limit of {} bytes", name, limit));
    field = text;
  }

  void read_forwarded(std::string_view hex) {
    if (hex.size() != 2 * event_.digest.size() || !std::ranges::all_of(hex, absl::ascii_isxdigit))
      return bad_envelope(fmt::format("{} is 64 hex digits", kForwardedAttribute));
    boost::algorithm::unhex(hex, event_.digest.begin());
    event_.forwarded = true;
  }

  void check_extension(std::string_view name, od::value value) {
    if (name.empty() ||
        !std::ranges::all_of(name, [](char c) { return absl::ascii_islower(c) || absl::ascii_isdigit(c); })) {
      bad_envelope(fmt::format("the attribute name \"{:.80}\" may have only a-z and 0-9", name));
    }
    const od::json_type type = value.type();
    if (type == od::json_type::number) {
      const std::string_view token = number_token(value);
      std::int32_t number = 0;
      const auto [end, error] = std::from_chars(token.begin(), token.end(), number);
      if (error == std::errc() && end == token.end()) return;
    } else {
      canonical(value, 1);
      if (type == od::json_type::string || type == od::json_type::boolean) return;
    }
    bad_envelope(
        fmt::format("the attribute \"{:.80}\" must be a string, a boolean or a 32-bit integer", name));
  }

  std::string* text_datum(std::string_view name) {
    if (name == "quantity") return &event_.quantity;
    if (name == "unit") return &event_.unit;
    if (name == "schema_version") return &event_.schema_version;
    if (name == "meter_version") return &event_.meter_version;
    if (name == "corrects") return &event_.corrects;
    return name == "reason" ? &event_.reason : nullptr;
  }

  void read_datum(std::string_view name, od::value value) {
    if (name == "dimensions") return read_dimensions(value);
    std::string* field = text_datum(name);
    if (!field) return event_.details.push_back({std::string(name), canonical(value, 2)});
    const od::json_type type = value.type();
    if (type != od::json_type::string && type != od::json_type::number) {
      if (canonical(value, 2) != "null") bad_usage(fmt::format("data.{} must be a string or a number", name));
      return;
    }
    const std::string_view text =
        type == od::json_type::string ? value.get_string().value() : number_token(value);
    if (field == &event_.quantity) return read_quantity(text);
    if (text.size() > kMaxAttributeBytes) {
      return bad_usage(fmt::format("data.{} is over the limit of {} bytes", name, kMaxAttributeBytes));
    }
    *field = text;
  }

  void read_quantity(std::string_view text) {
    if (const auto quantity = Decimal::parse(text)) {
      event_.quantity = quantity->text();
      return;
    }
    bad_usage(fmt::format("quantity \"{:.70}\" is not a decimal such as 1250.5, of up to {} digits each side",
                          text, Decimal::kMaxInputDigits));
  }

  void read_dimensions(od::value value) {
    if (value.type() != od::json_type::object) {
      if (canonical(value, 2) != "null") bad_usage("data.dimensions must be an object");
      return;
    }
    each_member(value.get_object(), [&](std::string_view name, od::value item) {
      const std::string json = canonical(item, 3);
      if (json == "null") return;
      event_.dimensions.push_back({std::string(name), as_label(json)});
      if (event_.dimensions.back().json.empty()) {
        bad_usage(fmt::format("the dimension \"{:.80}\" must be a string, a number or a boolean", name));
      }
    });
  }

  Event& event_;
  std::string spec_version_;
  std::string time_;
  std::string media_type_;
  std::string data_schema_;
  std::optional<std::string> base64_;
  bool has_data_ = false;
  Problem envelope_;
  Problem usage_;
};

}  // namespace

struct EventParser::Buffers {
  od::parser parser;
  std::string padded;

  template <class Read>
  void with_object(std::string_view json, Read read) {
    padded.assign(json).append(simdjson::SIMDJSON_PADDING, ' ');
    od::document document = parser.iterate(padded.data(), json.size(), padded.size());
    if (document.type() != od::json_type::object) throw Malformed{"an event is a JSON object"};
    read(document.get_object().value());
    if (!document.current_location().error()) throw Malformed{"text follows the event's closing brace"};
  }
};

EventParser::EventParser() : buffers_(std::make_unique<Buffers>()) {}
EventParser::~EventParser() = default;

Event EventParser::parse(std::string_view json) {
  Event event;
  if (json.size() > kMaxEventBytes) {
    event.problem = {"too_large", fmt::format("the event is over the limit of {} bytes", kMaxEventBytes)};
    return event;
  }
  try {
    EventWalk walk(event);
    buffers_->with_object(json, [&](od::object object) { walk.read_envelope(object); });
    if (const auto data = walk.decoded_data()) {
      buffers_->with_object(*data, [&](od::object object) { walk.read_data(object); });
    }
    event.problem = walk.finish();
  } catch (const TooDeep&) {
    event.problem = {"too_deep",
                     fmt::format("the event is nested past the limit of {} levels", kMaxEventDepth)};
  } catch (const Malformed& error) {
    event.problem = {"malformed_json", "malformed JSON: " + error.why};
  } catch (const simdjson::simdjson_error& error) {
    event.problem = {"malformed_json", fmt::format("malformed JSON: {}", error.what())};
  }
  if (!event.problem && !event.forwarded) event.digest = digest_of(event);
  return event;
}

}  // namespace allot::billing
