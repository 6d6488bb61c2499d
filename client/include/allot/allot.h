// Allot's C client, in C11. See allot(3).
//
// Caveats:
// - Trust. Whoever can connect maps the segment and can write all of it.
// - Fork. A child may go on using the handles; it attaches anew by itself.
// - Pauses. A thread may be stopped or killed anywhere. Its holds expire on their deadlines.
// - Signals. No call is async-signal-safe, and none may be left by longjmp or pthread_cancel.
// - Durability. An operation is on disk once allot_sync has succeeded after it, not before.
// - Threads. A client, a quota and a producer may be shared. A hold belongs to one thread at a time.
//
// A struct that begins with `size` may grow in later releases. Set `size` and leave the rest zero, as in
//     allot_refusal refusal = {.size = sizeof refusal};
// Zero is always the default. Times are milliseconds since the Unix epoch, and 0 if unknown.
#ifndef ALLOT_ALLOT_H
#define ALLOT_ALLOT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define ALLOT_MAX_AMOUNT ((UINT64_C(1) << 48) - 1)
#define ALLOT_MAX_QUOTAS_PER_RESERVE 8
#define ALLOT_MAX_KEY_SIZE 1024
#define ALLOT_NAME_SIZE 256  // the longest name, with its terminator
#define ALLOT_ID_SIZE 64     // room for any id, with its terminator
#define ALLOT_NO_PATIENCE (-1)

// An open set: later releases add values at the end.
typedef enum allot_status {
  ALLOT_OK,
  ALLOT_EXHAUSTED,
  ALLOT_NEVER_FITS,
  ALLOT_UNKNOWN_QUOTA,
  ALLOT_KEY_CONFLICT,
  ALLOT_ALREADY_COMMITTED,
  ALLOT_ALREADY_RELEASED,
  ALLOT_EXPIRED,
  ALLOT_EXCEEDS_HOLD,
  ALLOT_EXCEEDS_USAGE,
  ALLOT_UNKNOWN_RESERVATION,
  ALLOT_TABLE_FULL,
  ALLOT_BUSY,
  ALLOT_FORBIDDEN,
  ALLOT_INVALID,
  ALLOT_NOT_READY,
  ALLOT_CORRUPT,
  ALLOT_UNAVAILABLE,
  ALLOT_ELSEWHERE,
  ALLOT_UNPRICED
} allot_status;

typedef enum allot_state {
  ALLOT_STATE_HELD,
  ALLOT_STATE_COMMITTED,
  ALLOT_STATE_RELEASED,
  ALLOT_STATE_EXPIRED
} allot_state;

// The library's release, such as "0.1.0".
const char* allot_version(void);
const char* allot_status_name(allot_status status);
const char* allot_state_name(allot_state state);
// Why this thread's last failed allot_connect, allot_name_from_parts, allot_*_open or allot_send* failed, for
// people.
const char* allot_last_error(void);

// ---- Clients and quotas

typedef struct allot_client allot_client;
typedef struct allot_quota allot_quota;

typedef struct allot_connect_options {
  size_t size;
  const char* socket;    // by default $ALLOT_SOCKET, else the daemon's default
  const char* domain;    // the trust domain; by default $ALLOT_DOMAIN, else the caller's own
  int64_t patience_ms;   // the longest sleep before ALLOT_BUSY: by default 2,000, or ALLOT_NO_PATIENCE
  uint64_t allow_stale;  // nonzero: with no daemon, query the segment that one left behind
} allot_connect_options;

// Maps the segment, or returns ALLOT_UNAVAILABLE if no daemon answers. `options` may be NULL, here and below.
allot_status allot_connect(const allot_connect_options* options, allot_client** client);
// Quotas and holds stay good. Like each function that frees a handle, it accepts NULL.
void allot_disconnect(allot_client* client);

// Joins the parts with slashes, and escapes them so that each stays one part whatever its bytes.
// ALLOT_INVALID if there are none, more than 8, or too many bytes for a name; `name` is then empty.
allot_status allot_name_from_parts(const char* const* parts, size_t count, char name[ALLOT_NAME_SIZE]);

// The handle stays good across reloads and restarts. A bad or unknown name shows when it is used.
allot_status allot_quota_open(const allot_client* client, const char* name, allot_quota** quota);
void allot_quota_close(allot_quota* quota);
const char* allot_quota_name(const allot_quota* quota);

// ---- Reserving

// A reservation, in the caller's memory, so that none is allocated. It owns no resource, and may be moved
// with memcpy. A zeroed one is empty, and so is one whose reserve or find was refused.
typedef struct allot_hold {
  uint64_t opaque[12];
} allot_hold;

typedef struct allot_demand {
  const allot_quota* quota;
  uint64_t amount;
} allot_demand;

// Where one name of a call stands, at the level of its path that has the least left. It never grows.
typedef struct allot_limit {
  uint64_t limit;  // a rate's burst
  uint64_t remaining;
  int64_t resets_at_ms;  // the end of its window, or when its bucket is full again; 0 with neither
} allot_limit;

// Lets another thread end a wait, as the wait's time running out does. A request lasts, and may come first.
typedef struct allot_stop allot_stop;
allot_status allot_stop_open(allot_stop** stop);
void allot_stop_request(allot_stop* stop);
// Only once the calls that were given it have returned.
void allot_stop_close(allot_stop* stop);

typedef struct allot_reserve_options {
  size_t size;
  int64_t ttl_ms;            // by default 30,000
  int64_t wait_ms;           // how long to queue for room
  const char* key;           // an idempotency key
  size_t key_size;           // by default strlen(key)
  uint64_t bind_to_process;  // nonzero: expire as soon as this process ends
  // Nonzero: if the key's reservation was released or has expired, make another instead of saying so.
  uint64_t reserve_again;
  // Room for one for each name. A grant and a quota's refusal write them; any other answer writes zeros.
  allot_limit* limits;
  const allot_stop* stop;
} allot_reserve_options;

// Written only when a call does not return ALLOT_OK.
typedef struct allot_refusal {
  size_t size;
  uint64_t available;           // what `quota` has left
  int64_t retry_after_ms;       // until it would fit if nothing else happened; -1 if it never would
  uint32_t queue_length;        // waiters at `quota`
  uint32_t queue_position;      // from 1: the place that this request had, or would have had
  char quota[ALLOT_NAME_SIZE];  // the level that refused; empty if no one level did
  char home[ALLOT_NAME_SIZE];   // with ALLOT_ELSEWHERE: the host that serves this quota
  char cause[32];               // what lies behind the status, such as "disk_full"
} allot_refusal;

// What a consume or a free left.
typedef struct allot_balance {
  size_t size;
  uint64_t available;
  uint64_t version;
  uint64_t replayed;  // 0 or 1
} allot_balance;

// Holds the amount at every level of the name, or at none, and fills `hold`. Otherwise it fills `refusal` and
// returns ALLOT_EXHAUSTED, ALLOT_NEVER_FITS, ALLOT_UNKNOWN_QUOTA, ALLOT_TABLE_FULL or ALLOT_ELSEWHERE; or for
// a key that has been used, ALLOT_KEY_CONFLICT, ALLOT_ALREADY_RELEASED or ALLOT_EXPIRED. Any call may return
// ALLOT_INVALID, ALLOT_UNAVAILABLE or ALLOT_BUSY. `refusal` and `balance` may be NULL.
allot_status allot_reserve(const allot_client* client, const allot_quota* quota, uint64_t amount,
                           const allot_reserve_options* options, allot_hold* hold, allot_refusal* refusal);
// The same for up to 8 names, all or nothing.
allot_status allot_reserve_many(const allot_client* client, const allot_demand* demands, size_t count,
                                const allot_reserve_options* options, allot_hold* hold,
                                allot_refusal* refusal);
// Spends at once, with no hold, and fills `balance`. It is refused as a reserve is.
allot_status allot_consume(const allot_client* client, const allot_quota* quota, uint64_t amount,
                           const allot_reserve_options* options, allot_balance* balance,
                           allot_refusal* refusal);
// Gives committed capacity back. It calls the daemon, and returns once the change is durable.
// ALLOT_EXCEEDS_USAGE if the quota has not spent that much.
allot_status allot_free_units(const allot_client* client, const allot_quota* quota, uint64_t amount,
                              const allot_reserve_options* options, allot_balance* balance,
                              allot_refusal* refusal);

// Finds a reservation made by any process, held or ended, or returns ALLOT_UNKNOWN_RESERVATION.
allot_status allot_find(const allot_client* client, const char* id, allot_hold* hold);
// A `key_size` of 0 means strlen(key).
allot_status allot_find_by_key(const allot_client* client, const allot_quota* first_quota, const char* key,
                               size_t key_size, allot_hold* hold);

// Succeeds once every earlier operation of this client is on disk. A timeout of 0 means 30,000.
allot_status allot_sync(const allot_client* client, int64_t timeout_ms);

// ---- Holds. For an empty one, these return ALLOT_INVALID, 0, false or ALLOT_STATE_RELEASED.

// Spends the amount and gives the rest back. ALLOT_EXCEEDS_HOLD leaves the hold standing. On a hold that has
// ended in another way, these five return ALLOT_EXPIRED, ALLOT_ALREADY_RELEASED or ALLOT_ALREADY_COMMITTED.
allot_status allot_commit(allot_hold* hold, uint64_t amount);
// Amounts follow the order of the reserve's quotas.
allot_status allot_commit_many(allot_hold* hold, const uint64_t* amounts, size_t count);
// Spends the whole hold.
allot_status allot_commit_all(allot_hold* hold);
// Gives the whole hold back.
allot_status allot_release(allot_hold* hold);
// Moves the deadline to `ttl_ms` from now.
allot_status allot_extend(allot_hold* hold, int64_t ttl_ms);
// For a path that cleans up. It empties `hold`, and releases the reservation if that is still held, unless
// it was found, replayed, or inherited through a fork. One that has reported progress expires instead. To
// leave a reservation standing, do not call it.
void allot_drop(allot_hold* hold);

allot_status allot_hold_id(const allot_hold* hold, char id[ALLOT_ID_SIZE]);
uint64_t allot_hold_version(const allot_hold* hold);
uint64_t allot_hold_available(const allot_hold* hold);
int64_t allot_hold_expires_at_ms(const allot_hold* hold);
// A replay may be of a reservation that has been committed.
bool allot_hold_replayed(const allot_hold* hold);
// Its commit came after it had expired, and was taken all the same.
bool allot_hold_charged(const allot_hold* hold);
// As of the last call on this `hold`.
allot_state allot_hold_state(const allot_hold* hold);

// ---- Priced usage and progress

typedef struct allot_quantity {
  const char* meter;
  uint64_t amount;
} allot_quantity;

typedef struct allot_dimension {
  const char* name;
  const char* value;
} allot_dimension;

// Usage that is charged to a tenant's budget. It never grows.
typedef struct allot_priced_usage {
  const allot_quota* budget;
  const allot_quantity* quantities;
  size_t quantity_count;
  const allot_dimension* dimensions;
  size_t dimension_count;
} allot_priced_usage;

// Holds the price of the usage on its budget, and with it the amounts of `others`, which may be none. The
// budget, the meters and the others may be 8 in all. It is refused as a reserve is, or with ALLOT_UNPRICED.
allot_status allot_reserve_usage(const allot_client* client, const allot_priced_usage* usage,
                                 const allot_demand* others, size_t other_count,
                                 const allot_reserve_options* options, allot_hold* hold,
                                 allot_refusal* refusal);
allot_status allot_consume_usage(const allot_client* client, const allot_priced_usage* usage,
                                 const allot_reserve_options* options, allot_balance* balance,
                                 allot_refusal* refusal);
// Commits such a hold at the price of what was really used. A meter that is left out counts as zero. With no
// `others`, the reserve's other quotas are spent whole.
allot_status allot_commit_usage(allot_hold* hold, const allot_quantity* quantities, size_t count,
                                const uint64_t* others, size_t other_count);
// Both say how much is used so far, with no system call. If the hold expires, that much is committed. With no
// `others`, nothing is reported of the other quotas.
allot_status allot_progress(allot_hold* hold, const uint64_t* amounts, size_t count);
allot_status allot_progress_usage(allot_hold* hold, const allot_quantity* quantities, size_t count,
                                  const uint64_t* others, size_t other_count);

// ---- Querying

typedef struct allot_usage {
  size_t size;
  uint64_t limit;  // a rate's burst
  uint64_t committed;
  uint64_t reserved;
  uint64_t available;  // the least along the path
  uint64_t version;
  int64_t updated_at_ms;
  int64_t resets_at_ms;
  int64_t as_of_ms;          // the daemon's last sign of life
  int64_t metered_as_of_ms;  // every usage event that was accepted before this is counted
  uint32_t queue_length;
  uint32_t stale;  // 1 with no live daemon: holds are not expiring and windows are not turning
} allot_usage;

// Fills `usage` from shared memory, or returns ALLOT_UNKNOWN_QUOTA or ALLOT_TABLE_FULL.
allot_status allot_query(const allot_client* client, const allot_quota* quota, allot_usage* usage,
                         allot_refusal* refusal);

// ---- Sending usage to be billed. Each call waits for the daemon's disk, so send batches where speed
// matters.

typedef struct allot_producer allot_producer;
typedef struct allot_receipts allot_receipts;

typedef struct allot_producer_options {
  size_t size;
  const char* socket;
  int64_t timeout_ms;  // by default 60,000
} allot_producer_options;

typedef struct allot_event {
  size_t size;
  const char* tenant;
  const char* meter;
  const char* source;
  const char* id;        // unique for this tenant and source
  int64_t time_ns;       // since the Unix epoch; required, so that sending it again sends the same event
  const char* quantity;  // an exact decimal, such as "1250" or "0.25"
  const allot_dimension* dimensions;
  size_t dimension_count;
  const char* corrects;  // for a correction: the original's id. `quantity` is then the signed difference
  const char* reason;
} allot_event;

// After the last two, send the same event again. Its id makes it count once.
typedef enum allot_verdict {
  ALLOT_VERDICT_ACCEPTED,
  ALLOT_VERDICT_DUPLICATE,
  ALLOT_VERDICT_CONFLICT,
  ALLOT_VERDICT_INVALID,
  ALLOT_VERDICT_FORBIDDEN,
  ALLOT_VERDICT_BUSY,
  ALLOT_VERDICT_UNAVAILABLE
} allot_verdict;

// Only the library makes these, so they may grow too. No string is NULL.
typedef struct allot_receipt {
  allot_verdict verdict;
  const char* fact;       // the fact with this identity, if there is one
  const char* code;       // why it was not taken, for programs
  const char* message;    // and for people
  const char* set_aside;  // the id of its dead letter or conflict
} allot_receipt;

const char* allot_verdict_name(allot_verdict verdict);

// A producer holds no connection, so it may be kept across a fork or a restart.
allot_status allot_producer_open(const allot_producer_options* options, allot_producer** producer);
void allot_producer_close(allot_producer* producer);

// ALLOT_OK means that each event has a receipt, which says whether it was taken.
allot_status allot_send(const allot_producer* producer, const allot_event* events, size_t count,
                        allot_receipts** receipts);
// Each is a CloudEvent in the JSON format.
allot_status allot_send_json(const allot_producer* producer, const char* const* events, size_t count,
                             allot_receipts** receipts);
// In the order of the events, and NULL past the last. It lives as long as `receipts`.
const allot_receipt* allot_receipts_get(const allot_receipts* receipts, size_t index);
void allot_receipts_free(allot_receipts* receipts);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
