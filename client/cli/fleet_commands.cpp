#include "client/cli/commands.hpp"

namespace allot::cli {

void add_fleet_commands(Commands& /*commands*/) {}

}  // namespace allot::cli
