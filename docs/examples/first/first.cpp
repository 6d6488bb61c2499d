// Reserves an estimate, then commits what was really used.
#include <allot/allot.hpp>

#include <iostream>

int main() {
  auto client = allot::Client::connect();
  auto tokens = client.quota("tokens/acme");

  auto hold = client.reserve(tokens, 4096);
  if (!hold) {
    std::cerr << hold.error().status << " at " << hold.error().quota << "\n";
    return 1;
  }
  std::cout << "holding " << hold->id() << ", " << hold->available() << " left\n";
  return hold->commit(1250) && client.sync() ? 0 : 1;
}
