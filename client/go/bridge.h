// Each Go call crosses into C once, through these. A goroutine cannot change threads within one crossing, so
// the library's per-thread state, such as allot_last_error, is never read from the wrong thread.
#ifndef ALLOT_GO_BRIDGE_H
#define ALLOT_GO_BRIDGE_H

#include <allot/allot.h>

enum { BRIDGE_MAX_ITEMS = ALLOT_MAX_QUOTAS_PER_RESERVE, BRIDGE_MESSAGE_SIZE = 1024 };

typedef enum bridge_operation {
  BRIDGE_RESERVE,
  BRIDGE_CONSUME,
  BRIDGE_FREE,
  BRIDGE_QUERY,
  BRIDGE_FIND,
  BRIDGE_FIND_BY_KEY,
  BRIDGE_COMMIT,
  BRIDGE_PROGRESS
} bridge_operation;

// It lies in Go's memory and has no pointers, so cgo has nothing to check. Handles are integers, and strings
// are offsets into the text that is passed beside it.
typedef struct bridge_request {
  bridge_operation operation;
  bool is_priced;  // the first quota is then the budget
  bool bind_to_process;
  bool reserve_again;
  int64_t ttl_ms;
  int64_t wait_ms;
  uintptr_t stop;
  size_t key;  // or the id to find
  size_t key_size;
  size_t count;
  size_t meter_count;
  size_t dimension_count;
} bridge_request;

typedef struct bridge_call {
  bridge_request request;
  uintptr_t quotas[BRIDGE_MAX_ITEMS];
  uint64_t amounts[BRIDGE_MAX_ITEMS];
  size_t meters[BRIDGE_MAX_ITEMS];
  uint64_t quantities[BRIDGE_MAX_ITEMS];
  size_t dimensions[BRIDGE_MAX_ITEMS];
  size_t values[BRIDGE_MAX_ITEMS];

  allot_hold hold;
  allot_limit limits[BRIDGE_MAX_ITEMS];
  allot_balance balance;
  allot_usage usage;
  allot_refusal refusal;
} bridge_call;

// `client` is an integer too, since cgo allocates to check a pointer to an opaque type.
allot_status bridge_on_client(uintptr_t client, bridge_call* call, const char* text);
allot_status bridge_on_hold(allot_hold* hold, const bridge_call* call, const char* text);

// On failure, `message` says why.
allot_status bridge_connect(const allot_connect_options* options, allot_client** client,
                            char message[BRIDGE_MESSAGE_SIZE]);
// `text` is the parts, each with its terminator. `result` gets the name, or why there is none.
allot_status bridge_name(const char* text, size_t count, char result[BRIDGE_MESSAGE_SIZE]);

#endif
