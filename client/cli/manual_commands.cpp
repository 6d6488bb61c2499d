#include "client/cli/commands.hpp"

namespace allot::cli {

void add_manual_commands(Commands& /*commands*/) {}

}  // namespace allot::cli
