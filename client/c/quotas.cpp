// The C functions for clients, quotas and holds.
#include "client/c/boundary.hpp"

#include <boost/container/static_vector.hpp>
#include <new>

#include "client/src/connection.hpp"

struct allot_client {
  allot::Client client;
};

struct allot_quota {
  allot::Quota quota;
};

struct allot_stop {
  std::stop_source source;
  std::stop_token token = source.get_token();
};

namespace allot::c {
namespace {

using std::chrono::milliseconds;

// An allot_hold has a Hold's data at its start, and this in its last word.
constexpr std::uint64_t kPresent = 0x646c6f68746c6c61;
constexpr std::size_t kMark = std::extent_v<decltype(allot_hold::opaque)> - 1;
static_assert(sizeof(Hold::Data) <= kMark * sizeof(std::uint64_t) &&
              alignof(Hold::Data) <= alignof(allot_hold));

Hold::Data* hold_in(const allot_hold* hold) {
  if (hold == nullptr || hold->opaque[kMark] != kPresent) return nullptr;
  return std::launder(reinterpret_cast<Hold::Data*>(const_cast<allot_hold*>(hold)));
}

// Leaves the Hold with nothing to release.
Hold::Data take_data(Hold& hold) {
  const Hold::Data data = detail::Access::data(hold);
  detail::Access::data(hold).owned = false;
  return data;
}

std::int64_t ms_of(std::optional<Time> time) { return time ? time->time_since_epoch().count() : 0; }

struct Options : ReserveOptions {
  allot_limit* limits = nullptr;

  void write_limits(const Limits& known, std::size_t names) const {
    for (std::size_t index = 0; limits != nullptr && index < names; ++index) {
      limits[index] = index < known.size() ? allot_limit{known[index].limit, known[index].remaining,
                                                         ms_of(known[index].resets_at)}
                                           : allot_limit{};
    }
  }
};

[[gnu::noinline]] allot_status refuse(const Refusal& why, allot_refusal* out) {
  if (out != nullptr && has_size(out)) {
    allot_refusal refusal{.available = why.available,
                          .retry_after_ms = why.retry_after ? why.retry_after->count() : -1,
                          .queue_length = why.queue_length,
                          .queue_position = why.queue_position};
    why.quota.view().copy(refusal.quota, kMaxNameBytes);
    why.home.view().copy(refusal.home, kMaxNameBytes);
    to_string(why.cause).copy(refusal.cause, sizeof refusal.cause - 1);
    write_struct(refusal, out);
  }
  return to_c(why.status);
}

allot_status deliver(Result<Hold>&& result, allot_hold* hold, allot_refusal* refusal = nullptr) {
  if (hold != nullptr) hold->opaque[kMark] = result ? kPresent : 0;
  if (!result) return refuse(result.error(), refusal);
  new (hold) Hold::Data(take_data(*result));
  return ALLOT_OK;
}

allot_status reserve(const Client& client, std::span<const Demand> demands, const Options& options,
                     allot_hold* hold, allot_refusal* refusal) {
  Result<Hold> result = client.reserve(demands, options);
  options.write_limits(result ? result->limits() : result.error().limits, demands.size());
  return deliver(std::move(result), hold, refusal);
}

allot_status deliver(const Result<Balance>& result, allot_balance* balance, allot_refusal* refusal) {
  if (!result) return refuse(result.error(), refusal);
  if (balance != nullptr) write_struct({0, result->available, result->version, result->replayed}, balance);
  return ALLOT_OK;
}

std::string_view key_of(const char* key, std::size_t size) {
  return key == nullptr ? std::string_view() : size == 0 ? key : std::string_view(key, size);
}

bool read_options(const allot_reserve_options* given, Options& into) {
  if (given == nullptr) return true;
  allot_reserve_options options;
  if (!read_struct(given, options) || options.wait_ms < 0 ||
      (options.key == nullptr && options.key_size != 0))
    return false;
  if (options.ttl_ms != 0) into.ttl = milliseconds(options.ttl_ms);
  into.key = key_of(options.key, options.key_size);
  into.wait = milliseconds(options.wait_ms);
  into.bind_to_process = options.bind_to_process != 0;
  into.reserve_again = options.reserve_again != 0;
  into.limits = options.limits;
  if (options.stop != nullptr) into.stop = &options.stop->token;
  return true;
}

template <class T>
using ShortList = boost::container::static_vector<T, kMaxQuotasPerReserve>;

template <class T>
std::span<const T> all_of(const ShortList<T>& list) {
  return {list.data(), list.size()};
}

std::optional<Demand> to_cpp(const allot_demand& given) {
  return given.quota ? std::optional(Demand{given.quota->quota, given.amount}) : std::nullopt;
}
std::optional<Quantity> to_cpp(const allot_quantity& given) {
  return given.meter ? std::optional(Quantity{given.meter, given.amount}) : std::nullopt;
}
std::optional<Dimension> to_cpp(const allot_dimension& given) {
  return given.name && given.value ? std::optional(Dimension{given.name, given.value}) : std::nullopt;
}

// False for NULL where there should be something, and for too many.
template <class Given, class T>
bool read_list(const Given* given, std::size_t count, ShortList<T>& into) {
  if (count > into.capacity() || (given == nullptr && count != 0)) return false;
  for (const Given& each : std::span(given, count)) {
    const std::optional<T> read = to_cpp(each);
    if (!read) return false;
    into.push_back(*read);
  }
  return true;
}

struct UsageArguments {
  ShortList<Quantity> quantities;
  ShortList<Dimension> dimensions;

  bool read(const allot_priced_usage* given) {
    return given != nullptr && given->budget != nullptr &&
           read_list(given->quantities, given->quantity_count, quantities) &&
           read_list(given->dimensions, given->dimension_count, dimensions);
  }
};

template <auto Call>
allot_status change_balance(const allot_client* client, const allot_quota* quota, std::uint64_t amount,
                            const allot_reserve_options* given, allot_balance* balance,
                            allot_refusal* refusal) {
  Options options;
  if (!client || !quota || !has_size(balance) || !has_size(refusal) || !read_options(given, options))
    return refuse(Refusal(Status::invalid), refusal);
  const Result<Balance> result = (client->client.*Call)(quota->quota, amount, options);
  options.write_limits(result ? result->limits : result.error().limits, 1);
  return deliver(result, balance, refusal);
}

template <class Call>
allot_status on_hold(allot_hold* given, Call call) {
  Hold::Data* const data = hold_in(given);
  if (data == nullptr) return ALLOT_INVALID;
  Hold hold(*data);
  const Status status = call(hold).status();
  *data = take_data(hold);
  return to_c(status);
}

template <auto Call>
allot_status on_usage(allot_hold* given, const allot_quantity* quantities, std::size_t count,
                      const std::uint64_t* others, std::size_t other_count) {
  ShortList<Quantity> usage;
  if (!read_list(quantities, count, usage) || (others == nullptr && other_count != 0)) return ALLOT_INVALID;
  return on_hold(given,
                 [&](Hold& hold) { return (hold.*Call)(all_of(usage), std::span(others, other_count)); });
}

}  // namespace
}  // namespace allot::c

using namespace allot;
using namespace allot::c;

allot_status allot_connect(const allot_connect_options* given, allot_client** client) {
  return guarded([&] {
    require(client != nullptr, "`client` is NULL");
    *client = nullptr;
    const allot_connect_options asked = checked_struct(given);
    require(asked.patience_ms >= ALLOT_NO_PATIENCE, "`patience_ms` is negative");
    ConnectOptions options{.socket = text_or_empty(asked.socket), .allow_stale = asked.allow_stale != 0};
    options.domain = text_or_empty(asked.domain);
    if (asked.patience_ms != 0) options.patience = milliseconds(std::max<std::int64_t>(asked.patience_ms, 0));
    *client = new allot_client{Client::connect(options)};
  });
}

void allot_disconnect(allot_client* client) { delete client; }

allot_status allot_quota_open(const allot_client* client, const char* name, allot_quota** quota) {
  return guarded([&] {
    require(quota != nullptr, "`quota` is NULL");
    *quota = nullptr;
    require(client != nullptr && name != nullptr, "`client` or `name` is NULL");
    *quota = new allot_quota{client->client.quota(name)};
  });
}

allot_status allot_stop_open(allot_stop** stop) {
  return guarded([&] {
    require(stop != nullptr, "`stop` is NULL");
    *stop = nullptr;
    *stop = new allot_stop;
  });
}

void allot_stop_request(allot_stop* stop) {
  if (stop != nullptr) stop->source.request_stop();
}

void allot_stop_close(allot_stop* stop) { delete stop; }

void allot_quota_close(allot_quota* quota) { delete quota; }

const char* allot_quota_name(const allot_quota* quota) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it views a whole std::string.
  return quota != nullptr ? quota->quota.name().data() : "";
}

allot_status allot_reserve(const allot_client* client, const allot_quota* quota, uint64_t amount,
                           const allot_reserve_options* given, allot_hold* hold, allot_refusal* refusal) {
  Options options;
  if (!client || !quota || !hold || !has_size(refusal) || !read_options(given, options))
    return deliver(Status::invalid, hold, refusal);
  const Demand demand{quota->quota, amount};
  return reserve(client->client, {&demand, 1}, options, hold, refusal);
}

allot_status allot_reserve_many(const allot_client* client, const allot_demand* demands, size_t count,
                                const allot_reserve_options* given, allot_hold* hold,
                                allot_refusal* refusal) {
  Options options;
  ShortList<Demand> asked;
  if (!client || !read_list(demands, count, asked) || !hold || !has_size(refusal) ||
      !read_options(given, options))
    return deliver(Status::invalid, hold, refusal);
  return reserve(client->client, all_of(asked), options, hold, refusal);
}

allot_status allot_reserve_usage(const allot_client* client, const allot_priced_usage* usage,
                                 const allot_demand* others, size_t other_count,
                                 const allot_reserve_options* given, allot_hold* hold,
                                 allot_refusal* refusal) {
  Options options;
  UsageArguments priced;
  ShortList<Demand> asked;
  if (!client || !priced.read(usage) || !read_list(others, other_count, asked) || !hold ||
      !has_size(refusal) || !read_options(given, options))
    return deliver(Status::invalid, hold, refusal);
  Result<Hold> result = client->client.reserve_usage(usage->budget->quota, all_of(priced.quantities),
                                                     all_of(priced.dimensions), all_of(asked), options);
  options.write_limits(result ? result->limits() : result.error().limits, 1 + other_count);
  return deliver(std::move(result), hold, refusal);
}

allot_status allot_consume_usage(const allot_client* client, const allot_priced_usage* usage,
                                 const allot_reserve_options* given, allot_balance* balance,
                                 allot_refusal* refusal) {
  Options options;
  UsageArguments priced;
  if (!client || !priced.read(usage) || !has_size(balance) || !has_size(refusal) ||
      !read_options(given, options))
    return refuse(Refusal(Status::invalid), refusal);
  const Result<Balance> result = client->client.consume_usage(usage->budget->quota, all_of(priced.quantities),
                                                              all_of(priced.dimensions), options);
  options.write_limits(result ? result->limits : result.error().limits, 1);
  return deliver(result, balance, refusal);
}

allot_status allot_consume(const allot_client* client, const allot_quota* quota, uint64_t amount,
                           const allot_reserve_options* options, allot_balance* balance,
                           allot_refusal* refusal) {
  return change_balance<&Client::consume>(client, quota, amount, options, balance, refusal);
}

allot_status allot_free_units(const allot_client* client, const allot_quota* quota, uint64_t amount,
                              const allot_reserve_options* options, allot_balance* balance,
                              allot_refusal* refusal) {
  return change_balance<&Client::free>(client, quota, amount, options, balance, refusal);
}

allot_status allot_find(const allot_client* client, const char* id, allot_hold* hold) {
  if (!client || !id || !hold) return deliver(Status::invalid, hold);
  return deliver(client->client.find(id), hold);
}

allot_status allot_find_by_key(const allot_client* client, const allot_quota* first_quota, const char* key,
                               size_t key_size, allot_hold* hold) {
  if (!client || !first_quota || !hold) return deliver(Status::invalid, hold);
  return deliver(client->client.find(first_quota->quota, key_of(key, key_size)), hold);
}

allot_status allot_sync(const allot_client* client, int64_t timeout_ms) {
  if (!client || timeout_ms < 0) return ALLOT_INVALID;
  return to_c(
      (timeout_ms == 0 ? client->client.sync() : client->client.sync(milliseconds(timeout_ms))).status());
}

allot_status allot_query(const allot_client* client, const allot_quota* quota, allot_usage* usage,
                         allot_refusal* refusal) {
  if (!client || !quota || !usage || !has_size(usage) || !has_size(refusal))
    return refuse(Refusal(Status::invalid), refusal);
  const Result<Usage> found = client->client.query(quota->quota);
  if (!found) return refuse(found.error(), refusal);
  write_struct({.limit = found->limit,
                .committed = found->committed,
                .reserved = found->reserved,
                .available = found->available,
                .version = found->version,
                .updated_at_ms = ms_of(found->updated_at),
                .resets_at_ms = ms_of(found->resets_at),
                .as_of_ms = ms_of(found->as_of),
                .metered_as_of_ms = ms_of(found->metered_as_of),
                .queue_length = found->queue_length,
                .stale = found->stale},
               usage);
  return ALLOT_OK;
}

allot_status allot_commit(allot_hold* given, uint64_t amount) {
  return on_hold(given, [&](Hold& hold) { return hold.commit(amount); });
}

allot_status allot_commit_many(allot_hold* given, const uint64_t* amounts, size_t count) {
  if (amounts == nullptr || count == 0) return ALLOT_INVALID;
  return on_hold(given, [&](Hold& hold) { return hold.commit(std::span(amounts, count)); });
}

allot_status allot_commit_all(allot_hold* given) {
  return on_hold(given, [](Hold& hold) { return hold.commit(); });
}

allot_status allot_commit_usage(allot_hold* given, const allot_quantity* quantities, size_t count,
                                const uint64_t* others, size_t other_count) {
  return on_usage<&Hold::commit_usage>(given, quantities, count, others, other_count);
}

allot_status allot_progress(allot_hold* given, const uint64_t* amounts, size_t count) {
  if (amounts == nullptr) return ALLOT_INVALID;
  return on_hold(given, [&](Hold& hold) { return hold.progress(std::span(amounts, count)); });
}

allot_status allot_progress_usage(allot_hold* given, const allot_quantity* quantities, size_t count,
                                  const uint64_t* others, size_t other_count) {
  return on_usage<&Hold::progress_usage>(given, quantities, count, others, other_count);
}

allot_status allot_release(allot_hold* given) {
  return on_hold(given, [](Hold& hold) { return hold.release(); });
}

allot_status allot_extend(allot_hold* given, int64_t ttl_ms) {
  return on_hold(given, [&](Hold& hold) { return hold.extend(milliseconds(ttl_ms)); });
}

void allot_drop(allot_hold* given) {
  if (const Hold::Data* const data = hold_in(given)) {
    const Hold dropped(*data);
    given->opaque[kMark] = 0;
  }
}

allot_status allot_hold_id(const allot_hold* given, char id[ALLOT_ID_SIZE]) {
  const Hold::Data* const hold = hold_in(given);
  if (id != nullptr) *id = '\0';
  if (hold == nullptr || id == nullptr) return ALLOT_INVALID;
  Hold::Data unowned = *hold;
  unowned.owned = false;
  return guarded([&] { id[Hold(unowned).id().copy(id, ALLOT_ID_SIZE - 1)] = '\0'; });
}

uint64_t allot_hold_version(const allot_hold* hold) { return hold_in(hold) ? hold_in(hold)->version : 0; }

uint64_t allot_hold_available(const allot_hold* hold) { return hold_in(hold) ? hold_in(hold)->available : 0; }

int64_t allot_hold_expires_at_ms(const allot_hold* hold) {
  return hold_in(hold) ? hold_in(hold)->expires_ms : 0;
}

bool allot_hold_replayed(const allot_hold* hold) { return hold_in(hold) && hold_in(hold)->replayed; }

bool allot_hold_charged(const allot_hold* hold) { return hold_in(hold) && hold_in(hold)->charged; }

allot_state allot_hold_state(const allot_hold* hold) {
  return hold_in(hold) ? static_cast<allot_state>(hold_in(hold)->state) : ALLOT_STATE_RELEASED;
}
