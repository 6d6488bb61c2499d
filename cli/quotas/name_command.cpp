// name: a quota's name from parts.
#include "cli/common/commands.hpp"
#include "daemon/config/rules/name.hpp"

#include <fmt/core.h>
#include <allot/name.hpp>

namespace allot::cli {
namespace {

struct NameArgs {
  std::vector<std::string> parts;
};

int print_name(CommandContext& context, const NameArgs& args) {
  const std::string name =
      checked_name(quota_name(std::vector<std::string_view>(args.parts.begin(), args.parts.end())));
  if (context.json) return context.report({{"quota", name}}, "");
  fmt::print("{}\n", name);
  return kExitDone;
}

}  // namespace

void add_name_command(Commands& commands) {
  auto name =
      commands.add("name", "Print the quota name that has these parts, whatever their text", print_name);
  const auto take = [&parts = name.args.parts](const std::string& part) { parts.push_back(part); };
  // One argument for each part, since CLI11 would split "[a,b]" if it went into a list.
  name.app.add_option_function<std::string>("PART", take, "The first of up to 8")->required();
  for (std::size_t number = 2; number <= config::kMaxNameParts; ++number)
    name.app.add_option_function<std::string>(fmt::format("PART{}", number), take)->group("");
  name.app.footer(R"x(Example: allot consume "$(allot name -- tokens "$tenant" "$model")" 1250)x");
}

}  // namespace allot::cli
