#include "billing/facts/record.hpp"

#include <array>
#include <charconv>
#include <stdexcept>

namespace allot::billing {
namespace {

// In their order on disk.
constexpr std::array kFactTexts{&Fact::source,        &Fact::id,
                                &Fact::meter,         &Fact::unit,
                                &Fact::aggregation,   &Fact::schema_version,
                                &Fact::meter_version, &Fact::price_version,
                                &Fact::quantity,      &Fact::dimensions,
                                &Fact::unique_value,  &Fact::details,
                                &Fact::corrects,      &Fact::corrected_from,
                                &Fact::reason,        &Fact::actor,
                                &Fact::digest,        &Fact::charged};

void put_number(std::string& out, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

void put_signed(std::string& out, std::int64_t number) {
  put_number(out, (static_cast<std::uint64_t>(number) << 1) ^ static_cast<std::uint64_t>(number >> 63));
}

void put_text(std::string& out, std::string_view text) {
  put_number(out, text.size());
  out += text;
}

// Most of a fact repeats the one before it, so a mask says which texts follow.
void put_fact(std::string& out, const Fact& fact, const Fact& previous) {
  std::uint64_t changed = 0;
  for (std::size_t i = 0; i < kFactTexts.size(); ++i) {
    if (fact.*kFactTexts[i] != previous.*kFactTexts[i]) changed |= std::uint64_t{1} << i;
  }
  put_number(out, changed);
  for (std::size_t i = 0; i < kFactTexts.size(); ++i) {
    if (changed >> i & 1) put_text(out, fact.*kFactTexts[i]);
  }
  put_signed(out, fact.time_ns);
  put_signed(out, fact.hour.hours);
  put_signed(out, fact.hour.utc_offset_s);
  put_signed(out, fact.hour.anchor_day);
}

class RecordInput {
 public:
  explicit RecordInput(std::string_view bytes) : rest_(bytes) {}

  std::uint64_t number() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<std::uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    throw std::invalid_argument("a number in the record is cut short");
  }

  std::int64_t signed_number() {
    const std::uint64_t folded = number();
    return static_cast<std::int64_t>((folded >> 1) ^ (0 - (folded & 1)));
  }

  std::string_view text() {
    const std::uint64_t size = number();
    if (size > rest_.size()) throw std::invalid_argument("a text runs past the record's end");
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  void update(Fact& fact, char version) {
    const std::uint64_t changed = number();
    if (changed >> kFactTexts.size()) throw std::invalid_argument("a fact has an unknown field");
    for (std::size_t i = 0; i < kFactTexts.size(); ++i) {
      if (changed >> i & 1) fact.*kFactTexts[i] = text();
    }
    fact.time_ns = signed_number();
    fact.hour = {signed_number(), signed_number(), version < 3 ? 1 : signed_number()};
    if (fact.hour.anchor_day < 1 || fact.hour.anchor_day > 31)
      throw std::invalid_argument("a fact has no such anchor day");
  }

  bool done() const { return rest_.empty(); }

 private:
  std::string_view rest_;
};

// A charge of version 1 stands for its whole path.
void add_levels_above(const Charge& charge, std::vector<Charge>& charges) {
  const std::string& name = charge.quota;
  for (std::size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1))
    charges.push_back({name.substr(0, end), charge.units, "0"});
}

}  // namespace

std::optional<FactRef> FactRef::parse(std::string_view text) {
  FactRef ref;
  const auto first = std::from_chars(text.begin(), text.end(), ref.position);
  if (first.ec != std::errc() || first.ptr == text.end() || *first.ptr != '.') return std::nullopt;
  const auto second = std::from_chars(first.ptr + 1, text.end(), ref.index);
  if (second.ec != std::errc() || second.ptr != text.end()) return std::nullopt;
  return ref;
}

std::string FactRef::text() const { return std::to_string(position) + '.' + std::to_string(index); }

std::string encode_facts(std::string_view tenant, std::span<const Fact> facts,
                         std::span<const Charge> charges) {
  std::string out(1, static_cast<char>(RecordKind::facts));
  put_text(out, tenant);
  put_number(out, facts.size());
  const Fact blank;
  for (std::size_t i = 0; i < facts.size(); ++i) put_fact(out, facts[i], i == 0 ? blank : facts[i - 1]);
  put_number(out, charges.size());
  for (const Charge& charge : charges) {
    put_text(out, charge.quota);
    put_signed(out, charge.units);
    put_text(out, charge.carried);
    put_signed(out, charge.window_end_ms);
  }
  return out;
}

std::string encode_note(RecordKind kind, std::string_view tenant, std::string_view json,
                        std::string_view attachment) {
  std::string out(1, static_cast<char>(kind));
  for (const std::string_view text : {tenant, json, attachment}) put_text(out, text);
  return out;
}

void FactRecord::decode(std::string bytes, char version) {
  bytes_ = std::move(bytes);
  facts.clear();
  charges.clear();
  json = attachment = {};
  RecordInput input(bytes_);
  const std::uint64_t number = input.number();
  if (number == 0 || number > static_cast<std::uint64_t>(RecordKind::currency)) {
    throw std::invalid_argument("the record is of an unknown kind");
  }
  kind = static_cast<RecordKind>(number);
  tenant = input.text();
  if (kind == RecordKind::facts) {
    Fact fact;
    for (std::uint64_t left = input.number(); left > 0; --left) {
      input.update(fact, version);
      facts.push_back(fact);
    }
    for (std::uint64_t left = input.number(); left > 0; --left) {
      Charge charge{std::string(input.text()), input.signed_number(), std::string(input.text())};
      if (version == 1) {
        add_levels_above(charge, charges);
      } else {
        charge.window_end_ms = input.signed_number();
      }
      charges.push_back(std::move(charge));
    }
  } else {
    json = input.text();
    attachment = input.text();
  }
  if (!input.done()) throw std::invalid_argument("bytes follow the record's end");
}

}  // namespace allot::billing
