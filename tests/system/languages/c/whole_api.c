// Every function of <allot/allot.h>, in strict C11, against the daemon at $ALLOT_SOCKET.
#define _POSIX_C_SOURCE 200809L
#include <allot/allot.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) CHECK((call) == ALLOT_OK)
#define SAME(left, right) CHECK(strcmp(left, right) == 0)

static unsigned long allocations;
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
void* __libc_malloc(size_t size);
void* malloc(size_t size) { return ++allocations, __libc_malloc(size); }
#endif

static allot_client* client;
static allot_quota *tokens, *jobs, *slow, *ample;

static allot_usage usage_of(const allot_quota* quota) {
  allot_usage usage = {.size = sizeof usage};
  OK(allot_query(client, quota, &usage, NULL));
  return usage;
}

static bool is_in(int64_t ms, int64_t seconds) { return llabs(ms / 1000 - time(NULL) - seconds) < 100; }

static void connecting(void) {
  allot_connect_options options = {.size = sizeof options, .socket = "/no/such/socket"};
  CHECK(allot_connect(&options, &client) == ALLOT_UNAVAILABLE && client == NULL);
  CHECK(strstr(allot_last_error(), "/no/such/socket") != NULL);
  options = (allot_connect_options){.size = sizeof options, .domain = "nowhere"};
  CHECK(allot_connect(&options, &client) != ALLOT_OK && strstr(allot_last_error(), "nowhere") != NULL);
  options =
      (allot_connect_options){.size = sizeof options, .patience_ms = ALLOT_NO_PATIENCE, .allow_stale = 1};
  OK(allot_connect(&options, &client));
  allot_disconnect(client);
  OK(allot_connect(NULL, &client));
  OK(allot_quota_open(client, "tokens/acme", &tokens));
  OK(allot_quota_open(client, "jobs", &jobs));
  OK(allot_quota_open(client, "slow", &slow));
  OK(allot_quota_open(client, "ample", &ample));
  SAME(allot_quota_name(tokens), "tokens/acme");
  SAME(allot_status_name(ALLOT_ELSEWHERE), "elsewhere");
  SAME(allot_status_name((allot_status)31), "unknown");
  SAME(allot_state_name(ALLOT_STATE_EXPIRED), "expired");
  CHECK(strchr(allot_version(), '.') != NULL);
}

static void holding(void) {
  const allot_reserve_options keyed = {.size = sizeof keyed, .ttl_ms = 3600000, .key = "a\0b", .key_size = 3};
  allot_hold hold, other;
  char id[ALLOT_ID_SIZE];
  OK(allot_reserve(client, tokens, 60, &keyed, &hold, NULL));
  CHECK(allot_hold_available(&hold) == 40 && allot_hold_version(&hold) == usage_of(tokens).version);
  CHECK(allot_hold_state(&hold) == ALLOT_STATE_HELD && !allot_hold_replayed(&hold));
  CHECK(is_in(allot_hold_expires_at_ms(&hold), 3600));
  OK(allot_extend(&hold, 7200000));
  CHECK(is_in(allot_hold_expires_at_ms(&hold), 7200));

  // Only the hold that made the reservation drops it, and only in its own process.
  OK(allot_reserve(client, tokens, 60, &keyed, &other, NULL));
  CHECK(allot_hold_replayed(&other) && !allot_hold_charged(&other));
  allot_drop(&other);
  OK(allot_hold_id(&hold, id));
  OK(allot_find(client, id, &other));
  allot_drop(&other);
  if (fork() == 0) {
    const allot_reserve_options bound = {.size = sizeof bound, .ttl_ms = 3600000, .bind_to_process = 1};
    allot_drop(&hold);
    _exit(allot_reserve(client, jobs, 2, &bound, &other, NULL));
  }
  int status = -1;
  CHECK(wait(&status) > 0 && status == 0 && usage_of(tokens).reserved == 60);

  CHECK(allot_find_by_key(client, tokens, "a", 0, &other) == ALLOT_UNKNOWN_RESERVATION);
  OK(allot_find_by_key(client, tokens, "a\0b", 3, &other));
  CHECK(allot_commit(&other, 61) == ALLOT_EXCEEDS_HOLD);
  OK(allot_commit(&other, 25));
  CHECK(allot_release(&hold) == ALLOT_ALREADY_COMMITTED && allot_hold_state(&hold) == ALLOT_STATE_COMMITTED);

  // It waits until the daemon has seen the child's death.
  const allot_demand both[] = {{tokens, 10}, {jobs, 1}};
  const allot_reserve_options waiting = {.size = sizeof waiting, .wait_ms = 50000};
  OK(allot_reserve_many(client, both, 2, &waiting, &hold, NULL));
  memcpy(&other, &hold, sizeof hold);
  OK(allot_commit_many(&other, (const uint64_t[]){5, 1}, 2));
  OK(allot_reserve(client, tokens, 3, NULL, &hold, NULL));
  OK(allot_commit_all(&hold));
  OK(allot_reserve(client, tokens, 3, NULL, &hold, NULL));
  allot_drop(&hold);
  const allot_usage usage = usage_of(tokens);
  CHECK(usage.limit == 100 && usage.committed == 33 && usage.reserved == 0 && usage.available == 67);
  CHECK(is_in(usage.as_of_ms, 0) && usage.resets_at_ms == 0 && !usage.stale);
}

static void spending(void) {
  const allot_reserve_options keyed = {.size = sizeof keyed, .key = "once"};
  allot_balance balance = {.size = sizeof balance};
  allot_refusal refusal = {.size = sizeof refusal};
  allot_hold hold;
  OK(allot_consume(client, tokens, 7, &keyed, &balance, NULL));
  CHECK(balance.available == 60 && !balance.replayed);
  OK(allot_consume(client, tokens, 7, &keyed, &balance, NULL));
  CHECK(balance.replayed);
  OK(allot_free_units(client, tokens, 10, NULL, &balance, NULL));
  CHECK(balance.available == 70);
  CHECK(allot_free_units(client, tokens, 31, NULL, NULL, &refusal) == ALLOT_EXCEEDS_USAGE);

  CHECK(allot_reserve(client, tokens, 71, NULL, &hold, &refusal) == ALLOT_EXHAUSTED);
  CHECK(refusal.available == 70 && refusal.retry_after_ms == -1 && refusal.queue_position == 1);
  SAME(refusal.quota, "tokens/acme");
  SAME(refusal.home, "");
  CHECK(allot_commit_all(&hold) == ALLOT_INVALID);
  OK(allot_consume(client, slow, 1, NULL, NULL, NULL));
  CHECK(allot_consume(client, slow, 1, NULL, NULL, &refusal) == ALLOT_EXHAUSTED);
  CHECK(refusal.retry_after_ms > 3000000);

  allot_stop* stop;
  OK(allot_stop_open(&stop));
  allot_stop_request(stop);
  const allot_reserve_options stopped = {.size = sizeof stopped, .wait_ms = 3600000, .stop = stop};
  CHECK(allot_reserve(client, tokens, 71, &stopped, &hold, NULL) == ALLOT_EXHAUSTED);
  allot_stop_close(stop);

  allot_quota* away;
  OK(allot_quota_open(client, "away", &away));
  CHECK(allot_reserve(client, away, 1, NULL, &hold, &refusal) == ALLOT_ELSEWHERE);
  SAME(refusal.home, "b");
  allot_quota_close(away);
  OK(allot_sync(client, 0));
}

static void pricing(void) {
  const allot_quantity estimate = {"out", 100}, so_far = {"out", 10}, used = {"out", 40}, unknown = {"in", 1};
  const allot_dimension model = {"model", "large"};
  const allot_demand job = {jobs, 1};
  allot_balance balance = {.size = sizeof balance};
  allot_quota* budget;
  allot_hold hold;
  OK(allot_quota_open(client, "spend/globex", &budget));
  allot_priced_usage usage = {budget, &estimate, 1, &model, 1};
  OK(allot_reserve_usage(client, &usage, &job, 1, NULL, &hold, NULL));
  CHECK(usage_of(budget).reserved == 1000000);
  OK(allot_progress_usage(&hold, &so_far, 1, NULL, 0));
  CHECK(allot_progress(&hold, (const uint64_t[]){0, 1, 10}, 3) == ALLOT_INVALID);
  OK(allot_commit_usage(&hold, &used, 1, NULL, 0));
  OK(allot_consume_usage(client, &usage, NULL, &balance, NULL));
  CHECK(balance.available == 5000000 - 1400000);
  usage.quantities = &unknown;
  CHECK(allot_consume_usage(client, &usage, NULL, NULL, NULL) == ALLOT_UNPRICED);
  allot_quota_close(budget);
}

static void not_allocating(void) {
  const allot_demand both[] = {{ample, 10}, {jobs, 1}};
  allot_refusal refusal = {.size = sizeof refusal};
  allot_hold hold;
  while (usage_of(jobs).queue_length != 0) continue;
  const unsigned long before = allocations;
  for (int round = 0; round < 1000; ++round) {
    const allot_reserve_options keyed = {
        .size = sizeof keyed, .key = (char*)&round, .key_size = sizeof round};
    OK(allot_reserve(client, ample, 2, &keyed, &hold, &refusal));
    OK(allot_commit(&hold, 1));
    OK(allot_reserve_many(client, both, 2, NULL, &hold, &refusal));
    OK(allot_release(&hold));
    CHECK(allot_consume(client, tokens, 99, NULL, NULL, &refusal) == ALLOT_EXHAUSTED);
    usage_of(ample);
  }
  CHECK(allocations == before);
}

static void growing(void) {
  struct {
    allot_reserve_options known;
    uint64_t later;
  } options = {.known.size = sizeof options};
  struct {
    allot_balance known;
    uint64_t later, beyond;
  } balance = {.known.size = sizeof(allot_balance) + 8, .later = 1, .beyond = 1};
  OK(allot_consume(client, ample, 1, &options.known, &balance.known, NULL));
  CHECK(balance.known.available > 0 && balance.later == 0 && balance.beyond == 1);
  options.later = 1;
  CHECK(allot_consume(client, ample, 1, &options.known, NULL, NULL) == ALLOT_INVALID);
  CHECK(allot_consume(client, ample, 1, &(allot_reserve_options){0}, NULL, NULL) == ALLOT_INVALID);
  CHECK(allot_consume(client, ample, 1, NULL, &(allot_balance){0}, NULL) == ALLOT_INVALID);
  CHECK(usage_of(ample).committed == 1001);
}

static void misusing(void) {
  const allot_demand nine[9] = {{ample, 1}};
  allot_hold hold = {{0}};
  allot_quota* quota;
  char id[ALLOT_ID_SIZE];
  CHECK(allot_hold_id(&hold, id) == ALLOT_INVALID && id[0] == '\0' && allot_extend(NULL, 1) == ALLOT_INVALID);
  CHECK(allot_reserve(NULL, ample, 1, NULL, &hold, NULL) == ALLOT_INVALID);
  CHECK(allot_reserve(client, ample, 1, NULL, NULL, NULL) == ALLOT_INVALID);
  CHECK(allot_reserve(client, ample, ALLOT_MAX_AMOUNT + 1, NULL, &hold, NULL) == ALLOT_NEVER_FITS);
  CHECK(allot_reserve_many(client, nine, 0, NULL, &hold, NULL) == ALLOT_INVALID);
  CHECK(allot_reserve_many(client, nine, 2, NULL, &hold, NULL) == ALLOT_INVALID);
  CHECK(allot_reserve_many(client, nine, 9, NULL, &hold, NULL) == ALLOT_INVALID);
  CHECK(allot_find(client, "nonsense", &hold) == ALLOT_INVALID && allot_sync(client, -1) == ALLOT_INVALID);
  CHECK(allot_quota_open(client, NULL, &quota) == ALLOT_INVALID && quota == NULL);
  allot_drop(NULL);
  allot_quota_close(NULL);
}

static void metering(void) {
  const allot_dimension model = {"model", "large"};
  allot_event events[3] = {{.size = sizeof(allot_event),
                            .tenant = "acme",
                            .meter = "bytes",
                            .source = "c",
                            .id = "1",
                            .time_ns = INT64_C(1725357600000000000),
                            .quantity = "12.5",
                            .dimensions = &model,
                            .dimension_count = 1}};
  events[1] = events[2] = events[0];
  events[2].quantity = "13";
  const allot_producer_options options = {.size = sizeof options, .timeout_ms = 50000};
  allot_producer* producer;
  allot_receipts* receipts;
  OK(allot_producer_open(&options, &producer));
  OK(allot_send(producer, events, 3, &receipts));
  CHECK(allot_receipts_get(receipts, 0)->verdict == ALLOT_VERDICT_ACCEPTED);
  SAME(allot_receipts_get(receipts, 1)->fact, allot_receipts_get(receipts, 0)->fact);
  SAME(allot_verdict_name(allot_receipts_get(receipts, 2)->verdict), "conflict");
  CHECK(allot_receipts_get(receipts, 2)->set_aside[0] != '\0' && allot_receipts_get(receipts, 3) == NULL);
  allot_receipts_free(receipts);

  events[0].id = "2", events[0].corrects = "1", events[0].quantity = "-2", events[0].reason = "a retry";
  OK(allot_send(producer, events, 1, &receipts));
  allot_receipts_free(receipts);
  OK(allot_send_json(producer, (const char* const[]){"{"}, 1, &receipts));
  SAME(allot_receipts_get(receipts, 0)->code, "malformed_json");
  allot_receipts_free(receipts);
  events[0].time_ns = 0;
  CHECK(allot_send(producer, events, 1, &receipts) == ALLOT_INVALID && receipts == NULL);
  CHECK(strstr(allot_last_error(), "time_ns") != NULL);
  allot_producer_close(producer);
}

static void naming(void) {
  char name[ALLOT_NAME_SIZE];
  OK(allot_name_from_parts((const char* const[]){"tokens", "vendor/small", "*"}, 3, name));
  SAME(name, "tokens/vendor%2Fsmall/%2A");
  char slashes[87] = {0};
  memset(slashes, '/', sizeof slashes - 1);
  CHECK(allot_name_from_parts((const char* const[]){slashes}, 1, name) == ALLOT_INVALID && name[0] == '\0');
  CHECK(allot_name_from_parts((const char* const[]){"tokens", NULL}, 2, name) == ALLOT_INVALID);
}

int main(void) {
  naming();
  connecting();
  holding();
  spending();
  pricing();
  not_allocating();
  growing();
  misusing();
  metering();
  allot_disconnect(client);
  allot_quota_close(tokens);
  allot_quota_close(jobs);
  allot_quota_close(slow);
  allot_quota_close(ample);
  return 0;
}
