#include "daemon/config/network.hpp"

#include "base/text/printable.hpp"
#include "daemon/config/readers.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

namespace allot::config {
namespace {

enum class Address { none, loopback, other };

Address judge_address(const std::string& text) {
  const auto loopback_if = [](bool is) { return is ? Address::loopback : Address::other; };
  if (in_addr four{}; inet_pton(AF_INET, text.c_str(), &four) == 1)
    return loopback_if(ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
  if (in6_addr six{}; inet_pton(AF_INET6, text.c_str(), &six) == 1)
    return loopback_if(IN6_IS_ADDR_LOOPBACK(&six));
  return Address::none;
}

// A name, an IPv4 address, or an IPv6 address in brackets.
Address judge_host(const std::string& host) {
  if (host.starts_with('[') && host.ends_with(']') && host.find(':') != std::string::npos)
    return judge_address(host.substr(1, host.size() - 2));
  if (host.empty() || !std::ranges::all_of(host, is_host_name_character)) return Address::none;
  return host == "localhost" || judge_address(host) == Address::loopback ? Address::loopback : Address::other;
}

bool is_port(const std::string& digits) {
  int port = 0;
  return std::ranges::all_of(digits, absl::ascii_isdigit) && absl::SimpleAtoi(digits, &port) && port >= 1 &&
         port <= UINT16_MAX;
}

}  // namespace

bool is_host_name_character(char c) { return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_'; }

Url read_url(const Section& section, std::string_view key, const std::string& written) {
  Url url{std::string(absl::StripSuffix(written, "/"))};
  absl::string_view rest = url.text;
  url.secure = absl::ConsumePrefix(&rest, "https://");
  const bool has_scheme = url.secure || absl::ConsumePrefix(&rest, "http://");
  const std::size_t colon = rest.rfind(':');
  const Address host = judge_host(std::string(rest.substr(0, colon)));
  if (!has_scheme || host == Address::none || colon == std::string::npos ||
      !is_port(std::string(rest.substr(colon + 1)))) {
    section.fail(
        key, fmt::format("{}: {} is not an address like \"https://name:2379\", with a port and no path", key,
                         text::quote(written)));
  }
  url.loopback = host == Address::loopback;
  return url;
}

std::pair<std::filesystem::path, std::filesystem::path> read_certificate(const Section& section) {
  if (section.has("certificate") != section.has("private_key"))
    section.fail("certificate", "certificate and private_key go together");
  return {section.path("certificate").value_or(""), section.path("private_key").value_or("")};
}

HttpSettings read_http(const Section& section) {
  section.allow({"address", "port", "certificate", "private_key", "allow_plaintext", "max_connections"});
  HttpSettings http;
  http.address = section.string("address").value_or(http.address);
  http.port = static_cast<std::uint16_t>(section.integer("port", 0, 65'535).value_or(http.port));
  std::tie(http.certificate, http.private_key) = read_certificate(section);
  http.max_connections = static_cast<std::uint32_t>(
      section.integer("max_connections", 1, 100'000).value_or(http.max_connections));
  const bool allows_plaintext = section.boolean("allow_plaintext").value_or(false);
  const Address address = judge_address(http.address);
  if (address == Address::none) {
    section.fail("address",
                 R"(address must be an IP address, like "127.0.0.1" or "::1"; the port has its own key)");
  }
  if (address != Address::loopback && http.certificate.empty() && !allows_plaintext) {
    section.fail("address",
                 "tokens would cross the network in the clear; give certificate and private_key, or set "
                 "allow_plaintext = true");
  }
  return http;
}

}  // namespace allot::config
