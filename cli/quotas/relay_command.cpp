// `allot relay`, which allotd runs to carry out one domain's HTTP requests; see daemon/gateway/relay.hpp.
//
// Standard input is a socket of packets. Each is an order that the daemon has checked, and its answer goes
// back the same way, with the order's ticket.
#include "cli/common/commands.hpp"
#include "daemon/orders/runner.hpp"

#include <sys/socket.h>
#include <unistd.h>

namespace allot::cli {
namespace {

int relay_orders(CommandContext& context) {
  orders::Runner runner({.socket = context.socket});
  for (std::vector<char> packet(64 << 10);;) {
    const ssize_t size = TEMP_FAILURE_RETRY(recv(STDIN_FILENO, packet.data(), packet.size(), 0));
    if (size < 0 && errno == ENOTSOCK) throw Error(Status::invalid, "only allotd runs this command");
    // The daemon has gone, and nobody is left to hear of the orders under way.
    if (size <= 0) _exit(kExitDone);
    auto [ticket, order] = orders::order_in({packet.data(), static_cast<std::size_t>(size)});
    runner.submit(std::move(order), [ticket = ticket](const orders::Answer& answer) {
      const std::string reply = to_packet(ticket, answer);
      send(STDIN_FILENO, reply.data(), reply.size(), MSG_NOSIGNAL);
    });
  }
}

}  // namespace

void add_relay_command(Commands& commands) {
  commands.add("relay", "Carry out allotd's HTTP requests", Commands::Action(relay_orders)).group("");
}

}  // namespace allot::cli
