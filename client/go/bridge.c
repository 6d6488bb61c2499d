#include "bridge.h"

#include <stdio.h>
#include <string.h>

static const void* handle_of(uintptr_t number) {
  return (const void*)number;  // NOLINT(performance-no-int-to-ptr): it was a pointer to C's memory
}

static void read_quantities(const bridge_call* call, const char* text, allot_quantity* into) {
  for (size_t index = 0; index < call->request.meter_count; ++index)
    into[index] = (allot_quantity){text + call->meters[index], call->quantities[index]};
}

static allot_status take(const allot_client* client, bridge_call* call, const char* text,
                         const allot_reserve_options* options) {
  const bridge_request* request = &call->request;
  const bool consumes = request->operation == BRIDGE_CONSUME;
  const allot_quota* first = handle_of(call->quotas[0]);
  allot_demand demands[BRIDGE_MAX_ITEMS];
  for (size_t index = 0; index < request->count; ++index)
    demands[index] = (allot_demand){handle_of(call->quotas[index]), call->amounts[index]};
  if (!request->is_priced) {
    return consumes
               ? allot_consume(client, first, call->amounts[0], options, &call->balance, &call->refusal)
               : allot_reserve_many(client, demands, request->count, options, &call->hold, &call->refusal);
  }

  allot_quantity quantities[BRIDGE_MAX_ITEMS];
  allot_dimension dimensions[BRIDGE_MAX_ITEMS];
  read_quantities(call, text, quantities);
  for (size_t index = 0; index < request->dimension_count; ++index)
    dimensions[index] = (allot_dimension){text + call->dimensions[index], text + call->values[index]};
  const allot_priced_usage usage = {first, quantities, request->meter_count, dimensions,
                                    request->dimension_count};
  return consumes ? allot_consume_usage(client, &usage, options, &call->balance, &call->refusal)
                  : allot_reserve_usage(client, &usage, demands + 1, request->count - 1, options, &call->hold,
                                        &call->refusal);
}

allot_status bridge_on_client(uintptr_t client, bridge_call* call, const char* text) {
  const allot_client* handle = handle_of(client);
  const bridge_request* request = &call->request;
  const allot_quota* first = handle_of(call->quotas[0]);
  const allot_reserve_options options = {.size = sizeof options,
                                         .ttl_ms = request->ttl_ms,
                                         .wait_ms = request->wait_ms,
                                         .key = request->key_size != 0 ? text + request->key : NULL,
                                         .key_size = request->key_size,
                                         .bind_to_process = request->bind_to_process,
                                         .reserve_again = request->reserve_again,
                                         .limits = call->limits,
                                         .stop = handle_of(request->stop)};
  call->balance.size = sizeof call->balance;
  call->usage.size = sizeof call->usage;
  call->refusal.size = sizeof call->refusal;
  switch (request->operation) {
    case BRIDGE_RESERVE:
    case BRIDGE_CONSUME:
      return take(handle, call, text, &options);
    case BRIDGE_FREE:
      return allot_free_units(handle, first, call->amounts[0], &options, &call->balance, &call->refusal);
    case BRIDGE_QUERY:
      return allot_query(handle, first, &call->usage, &call->refusal);
    case BRIDGE_FIND:
      return allot_find(handle, options.key, &call->hold);
    case BRIDGE_FIND_BY_KEY:
      return allot_find_by_key(handle, first, options.key, options.key_size, &call->hold);
    default:
      return ALLOT_INVALID;
  }
}

allot_status bridge_on_hold(allot_hold* hold, const bridge_call* call, const char* text) {
  const bridge_request* request = &call->request;
  const bool commits = request->operation == BRIDGE_COMMIT;
  if (request->is_priced) {
    allot_quantity quantities[BRIDGE_MAX_ITEMS];
    read_quantities(call, text, quantities);
    return (commits ? allot_commit_usage : allot_progress_usage)(hold, quantities, request->meter_count,
                                                                 call->amounts, request->count);
  }
  if (commits && request->count == 0) return allot_commit_all(hold);
  return (commits ? allot_commit_many : allot_progress)(hold, call->amounts, request->count);
}

static allot_status explained(allot_status status, char message[BRIDGE_MESSAGE_SIZE]) {
  if (status != ALLOT_OK) (void)snprintf(message, BRIDGE_MESSAGE_SIZE, "%s", allot_last_error());
  return status;
}

allot_status bridge_connect(const allot_connect_options* options, allot_client** client,
                            char message[BRIDGE_MESSAGE_SIZE]) {
  return explained(allot_connect(options, client), message);
}

allot_status bridge_name(const char* text, size_t count, char result[BRIDGE_MESSAGE_SIZE]) {
  const char* parts[BRIDGE_MAX_ITEMS] = {0};
  for (size_t index = 0; index < count && index < BRIDGE_MAX_ITEMS; ++index) {
    parts[index] = text;
    text += strlen(text) + 1;
  }
  return explained(allot_name_from_parts(parts, count, result), result);
}
