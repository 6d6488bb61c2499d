// Runs the lines of ../scenarios.txt through the C++ library.
#include <allot/allot.hpp>

#include <deque>
#include <iostream>
#include <map>
#include <vector>

namespace {

using std::chrono::milliseconds;
using Words = std::span<const std::string_view>;

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

std::int64_t number(std::string_view text) { return std::stoll(std::string(text)); }

struct Call {
  std::deque<allot::Quota> quotas;
  std::vector<allot::Demand> demands;  // but for the budget
  std::vector<std::uint64_t> amounts;
  std::vector<allot::Quantity> usage;
  std::vector<allot::Dimension> dimensions;
  allot::ReserveOptions options;

  Call(const allot::Client& client, Words words) {
    for (std::string_view word : words) {
      const std::string_view value = word.substr(word.find(':') + 1);
      if (word.starts_with("dim:")) dimensions.push_back({split(value, '=')[0], split(value, '=')[1]});
      if (word.starts_with("key:")) options.key = value;
      if (word.starts_with("ttl:")) options.ttl = milliseconds(number(value));
      if (word.starts_with("wait:")) options.wait = milliseconds(number(value));
      if (value != word) continue;
      const std::vector<std::string_view> item = split(word, '@');
      if (item.size() == 2) quotas.push_back(client.quota(item[0]));
      if (item.back().find('=') == std::string_view::npos) {
        amounts.push_back(number(item.back()));
        if (item.size() == 2) demands.push_back({quotas.back(), amounts.back()});
        continue;
      }
      for (const std::string_view pair : split(item.back(), ','))
        usage.push_back({split(pair, '=')[0], static_cast<std::uint64_t>(number(split(pair, '=')[1]))});
    }
  }
};

void print(const allot::Refusal& refusal) {
  std::cout << refusal.status;
  if (refusal.status == allot::Status::exhausted)
    std::cout << ' ' << refusal.quota.view() << ' ' << refusal.available;
}

allot::Outcome change(std::string_view verb, allot::Hold& hold, const Call& call) {
  if (verb == "release") return hold.release();
  if (verb == "extend") return hold.extend(milliseconds(call.amounts.at(0)));
  if (verb == "progress")
    return call.usage.empty() ? hold.progress(call.amounts) : hold.progress_usage(call.usage, call.amounts);
  return call.usage.empty() ? hold.commit(call.amounts) : hold.commit_usage(call.usage, call.amounts);
}

void answer(const allot::Client& client, Words words, std::map<std::string_view, allot::Hold>& holds) {
  if (words[0] == "query") {
    const auto usage = client.query(client.quota(words[1]));
    if (!usage) return print(usage.error());
    std::cout << "ok " << usage->limit << ' ' << usage->committed << ' ' << usage->reserved << ' '
              << usage->available;
    return;
  }
  const Call call(client, words.subspan(words[0] == "consume" ? 1 : 2));
  if (words[0] == "consume") {
    const auto balance =
        call.usage.empty() ? client.consume(call.quotas[0], call.amounts[0], call.options)
                           : client.consume_usage(call.quotas[0], call.usage, call.dimensions, call.options);
    if (!balance) return print(balance.error());
    std::cout << "ok " << balance->available << ' ' << balance->replayed;
  } else if (words[0] == "reserve") {
    auto hold = call.usage.empty() ? client.reserve(call.demands, call.options)
                                   : client.reserve_usage(call.quotas[0], call.usage, call.dimensions,
                                                          call.demands, call.options);
    if (!hold) return print(hold.error());
    std::cout << "ok " << hold->available() << ' ' << hold->replayed();
    holds.insert_or_assign(words[1], std::move(*hold));
  } else {
    std::cout << change(words[0], holds.at(words[1]), call).status();
  }
}

}  // namespace

int main() try {
  const allot::Client client = allot::Client::connect();
  std::deque<std::string> lines;
  std::map<std::string_view, allot::Hold> holds;
  while (std::getline(std::cin, lines.emplace_back())) {
    answer(client, split(lines.back(), ' '), holds);
    std::cout << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
