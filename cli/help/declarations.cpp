#include "cli/help/declarations.hpp"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

namespace allot::cli {
namespace {

constexpr std::size_t kLongestChoices = 40;  // for one line of a man page

}  // namespace

std::vector<CLI::App*> listed_commands(CLI::App& app) {
  return app.get_subcommands([](CLI::App* command) { return !command->get_group().empty(); });
}

std::vector<CLI::Option*> listed_options(CLI::App& app) {
  return app.get_options([](CLI::Option* option) { return !option->get_group().empty(); });
}

bool takes_value(const CLI::Option& option) { return option.get_items_expected_max() > 0; }

// CLI11 writes a set of choices into the type's name, as in TEXT:{hour,day}.
std::vector<std::string> choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const std::size_t open = type.find('{');
  if (open == std::string::npos) return {};
  return absl::StrSplit(type.substr(open + 1, type.find('}') - open - 1), ',');
}

std::string value_name_of(const CLI::Option& option) {
  if (option.get_positional()) return option.get_name(true);
  const std::string type = option.get_type_name();
  const std::string choices = absl::StrJoin(choices_of(option), "|");
  return choices.empty() || choices.size() > kLongestChoices ? type.substr(0, type.find(':')) : choices;
}

std::vector<std::string> flags_of(const CLI::Option& option) {
  std::vector<std::string> flags;
  for (const std::string& letter : option.get_snames()) flags.push_back("-" + letter);
  for (const std::string& word : option.get_lnames()) flags.push_back("--" + word);
  return flags;
}

}  // namespace allot::cli
