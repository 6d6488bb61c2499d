#include "daemon/config/webhooks.hpp"

#include "base/text/printable.hpp"
#include "daemon/config/network.hpp"
#include "daemon/config/readers.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <cstring>
#include <fstream>

namespace allot::config {
namespace {

constexpr std::size_t kMaxWebhooks = 16;

void read_address(const Section& section, Webhook& webhook) {
  webhook.url = section.required("url", section.label("url"));
  const std::size_t host_at = std::min(webhook.url.find("://"), webhook.url.size()) + 3;
  const std::size_t path_at = std::min(webhook.url.find_first_of("/?", host_at), webhook.url.size());
  std::string origin = webhook.url.substr(0, path_at);
  if (origin.ends_with(']') || origin.rfind(':') < host_at)
    origin += origin.starts_with("https:") ? ":443" : ":80";
  webhook.origin = read_url(section, "url", origin).text;
  webhook.path = webhook.url.substr(path_at);
  if (!webhook.path.starts_with('/')) webhook.path.insert(0, "/");
  if (!std::ranges::all_of(webhook.path, [](char each) { return absl::ascii_isgraph(each) && each != '#'; }))
    section.fail("url", "url may have no space, # or other than ASCII; percent-encode them");
}

Webhook read_webhook(const Section& section) {
  section.allow({"url", "secret_file", "events", "ca_file"});
  Webhook webhook{.tls = {.ca_file = section.path("ca_file").value_or("")},
                  .secret_file = section.required("secret_file", section.path("secret_file"))};
  read_address(section, webhook);
  for (const std::string& event : section.strings("events")) {
    if (std::ranges::count(kWebhookEvents, event) == 0)
      section.fail("events", fmt::format("there is no event {}; use {}", text::quote(event),
                                         fmt::join(kWebhookEvents, ", ")));
    webhook.events.insert(event);
  }
  if (!section.has("events")) webhook.events = {kWebhookEvents.begin(), kWebhookEvents.end()};
  try {
    static_cast<void>(webhook.read_secrets());
  } catch (const std::runtime_error& error) {
    section.fail("secret_file", error.what());
  }
  return webhook;
}

}  // namespace

std::vector<std::string> Webhook::read_secrets() const {
  constexpr std::string_view kPrefix = "whsec_";
  std::ifstream file(secret_file);
  const std::string name = text::quote(secret_file.native());
  if (!file) throw std::runtime_error(fmt::format("cannot read {}: {}", name, std::strerror(errno)));
  std::vector<std::string> secrets;
  for (std::string word; file >> word;) {
    if (!word.starts_with(kPrefix) ||
        !absl::Base64Unescape(word.substr(kPrefix.size()), &secrets.emplace_back()) || secrets.back().empty())
      throw std::runtime_error(name + " must have whsec_ and then base64");
  }
  if (secrets.empty()) throw std::runtime_error(name + " has no secret");
  return secrets;
}

std::vector<Webhook> read_webhooks(const Section& root) {
  std::vector<Webhook> webhooks;
  for (const Section& section : root.tables("webhook")) {
    if (webhooks.size() == kMaxWebhooks)
      section.fail("url", fmt::format("there may be {} webhooks", kMaxWebhooks));
    Webhook webhook = read_webhook(section);
    if (std::ranges::count(webhooks, webhook.url, &Webhook::url) != 0)
      section.fail("url", "another [[webhook]] has this url");
    webhooks.push_back(std::move(webhook));
  }
  return webhooks;
}

}  // namespace allot::config
