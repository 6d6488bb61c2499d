#include "client/cli/commands.hpp"

namespace allot::cli {

void add_top_command(Commands& /*commands*/) {}

}  // namespace allot::cli
