#include <allot/allot.h>

int main(void) {
  allot_client* client;
  allot_quota* tokens;
  allot_hold hold;
  return allot_connect(NULL, &client) || allot_quota_open(client, "tokens/acme", &tokens) ||
         allot_reserve(client, tokens, 9, NULL, &hold, NULL) || allot_commit(&hold, 1);
}
