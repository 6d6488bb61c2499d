// Runs the lines of ../scenarios.txt through the C library. A hold's name is one letter.
#define _POSIX_C_SOURCE 200809L
#include <allot/allot.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMost = ALLOT_MAX_QUOTAS_PER_RESERVE };

static allot_client* client;
static allot_hold holds[256];

typedef struct call {
  allot_quota* quotas[kMost];
  allot_demand demands[kMost];  // but for the budget
  uint64_t amounts[kMost];
  allot_quantity quantities[kMost];
  allot_dimension dimensions[kMost];
  size_t quota_count, count;
  allot_priced_usage usage;
  allot_reserve_options options;
} call;

// Ends `text` at the mark, and returns what follows it.
static char* cut_at(char* text, char mark) {
  char* found = strchr(text, mark);
  if (found != NULL) *found++ = '\0';
  return found;
}

static void add_option(call* into, const char* name, char* value) {
  if (strcmp(name, "key") == 0) into->options.key = value;
  if (strcmp(name, "ttl") == 0) into->options.ttl_ms = strtoll(value, NULL, 10);
  if (strcmp(name, "wait") == 0) into->options.wait_ms = strtoll(value, NULL, 10);
  if (strcmp(name, "dim") == 0)
    into->dimensions[into->usage.dimension_count++] = (allot_dimension){value, cut_at(value, '=')};
}

static void add_item(call* into, char* word) {
  char* used = cut_at(word, '@');
  allot_quota* quota = NULL;
  if (used != NULL && allot_quota_open(client, word, &quota) == ALLOT_OK)
    into->quotas[into->quota_count++] = quota;
  if (used == NULL) used = word;
  if (strchr(used, '=') == NULL) {
    const uint64_t amount = strtoull(used, NULL, 10);
    into->amounts[into->count] = amount;
    into->demands[into->count++] = (allot_demand){quota, amount};
    return;
  }
  into->usage.budget = quota;
  for (char* next = NULL; used != NULL; used = next) {
    next = cut_at(used, ',');
    into->quantities[into->usage.quantity_count++] =
        (allot_quantity){used, strtoull(cut_at(used, '='), NULL, 10)};
  }
}

static allot_status change(const char* verb, allot_hold* hold, const call* made) {
  const size_t meters = made->usage.quantity_count;
  if (strcmp(verb, "release") == 0) return allot_release(hold);
  if (strcmp(verb, "extend") == 0) return allot_extend(hold, (int64_t)made->amounts[0]);
  if (strcmp(verb, "progress") == 0) {
    return meters != 0 ? allot_progress_usage(hold, made->quantities, meters, made->amounts, made->count)
                       : allot_progress(hold, made->amounts, made->count);
  }
  if (meters != 0) return allot_commit_usage(hold, made->quantities, meters, made->amounts, made->count);
  return made->count != 0 ? allot_commit_many(hold, made->amounts, made->count) : allot_commit_all(hold);
}

static allot_status query(const char* name) {
  allot_quota* quota = NULL;
  allot_usage usage = {.size = sizeof usage};
  allot_quota_open(client, name, &quota);
  const allot_status status = allot_query(client, quota, &usage, NULL);
  allot_quota_close(quota);
  if (status == ALLOT_OK)
    printf("ok %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64, usage.limit, usage.committed, usage.reserved,
           usage.available);
  return status;
}

// Prints the answer if it is a grant.
static allot_status carry_out(const char* verb, allot_hold* hold, const call* made, allot_refusal* refusal) {
  const bool is_priced = made->usage.budget != NULL;
  allot_balance balance = {.size = sizeof balance};
  allot_status status = ALLOT_OK;
  if (hold == NULL) {
    status = is_priced ? allot_consume_usage(client, &made->usage, &made->options, &balance, refusal)
                       : allot_consume(client, made->quotas[0], made->amounts[0], &made->options, &balance,
                                       refusal);
    if (status == ALLOT_OK) printf("ok %" PRIu64 " %" PRIu64, balance.available, balance.replayed);
  } else if (strcmp(verb, "reserve") == 0) {
    status = is_priced
                 ? allot_reserve_usage(client, &made->usage, made->demands, made->count, &made->options, hold,
                                       refusal)
                 : allot_reserve_many(client, made->demands, made->count, &made->options, hold, refusal);
    if (status == ALLOT_OK)
      printf("ok %" PRIu64 " %d", allot_hold_available(hold), allot_hold_replayed(hold));
  } else {
    status = change(verb, hold, made);
    if (status == ALLOT_OK) printf("ok");
  }
  return status;
}

static allot_status answer(char* line, allot_refusal* refusal) {
  char* word = cut_at(line, ' ');
  if (strcmp(line, "query") == 0) return query(word);
  allot_hold* hold = NULL;
  if (strcmp(line, "consume") != 0) {
    hold = &holds[(unsigned char)*word];
    word = cut_at(word, ' ');
  }
  call made = {.options.size = sizeof made.options};
  made.usage = (allot_priced_usage){.quantities = made.quantities, .dimensions = made.dimensions};
  for (char* next = NULL; word != NULL; word = next) {
    next = cut_at(word, ' ');
    char* const value = cut_at(word, ':');
    value != NULL ? add_option(&made, word, value) : add_item(&made, word);
  }
  const allot_status status = carry_out(line, hold, &made, refusal);
  while (made.quota_count > 0) allot_quota_close(made.quotas[--made.quota_count]);
  return status;
}

int main(void) {
  if (allot_connect(NULL, &client) != ALLOT_OK) return 1;
  for (char line[1024]; fgets(line, sizeof line, stdin) != NULL; fflush(stdout)) {
    allot_refusal refusal = {.size = sizeof refusal};
    cut_at(line, '\n');
    const allot_status status = answer(line, &refusal);
    if (status != ALLOT_OK) printf("%s", allot_status_name(status));
    if (status == ALLOT_EXHAUSTED) printf(" %s %" PRIu64, refusal.quota, refusal.available);
    printf("\n");
  }
  allot_disconnect(client);
}
