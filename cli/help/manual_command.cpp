// `allot manual`, from which cli/install/manual.sh makes allot(1).
#include "cli/common/commands.hpp"
#include "cli/help/declarations.hpp"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

namespace allot::cli {
namespace {

// "-o, --output FILE"
std::string term_of(const CLI::Option& option) {
  const std::string flags = absl::StrJoin(flags_of(option), ", ");
  return takes_value(option) ? flags + (flags.empty() ? "" : " ") + value_name_of(option) : flags;
}

std::string usage_of(const CLI::Option& option) {
  const bool repeats = option.get_positional() && option.get_items_expected_max() > 1;
  const std::string usage =
      (option.get_positional() ? value_name_of(option) : term_of(option)) + (repeats ? "..." : "");
  return option.get_required() ? usage : "[" + usage + "]";
}

std::string table_row_of(const CLI::Option& option) {
  const auto cell = [](const std::string& text) {
    return absl::StrReplaceAll(text, {{"|", "\\|"}, {"\n", " "}});
  };
  const std::string term = term_of(option);
  std::string notes = option.get_default_str().empty() ? "" : "; by default " + option.get_default_str();
  if (const auto choices = choices_of(option); !choices.empty() && term.find(choices[0]) == std::string::npos)
    notes += ": " + absl::StrJoin(choices, ", ");
  return fmt::format("| `{}` | {}{} |\n", cell(term), cell(option.get_description()), notes);
}

void print_reference(CLI::App& app, const std::string& path) {
  const bool is_program = app.get_parent() == nullptr;
  std::string synopsis = path;
  std::string rows;
  for (const CLI::Option* option : listed_options(app)) {
    if (option == app.get_help_ptr() && !is_program) continue;
    synopsis += " " + usage_of(*option);
    rows += table_row_of(*option);
  }
  const std::vector<CLI::App*> commands = listed_commands(app);
  if (is_program) {
    fmt::print("## Options\n\n| | |\n| --- | --- |\n{}\n{}\n\n## Commands\n\n", rows, app.get_footer());
  } else if (commands.empty() || !rows.empty()) {
    fmt::print("### {}\n\n`{}`\n\n{}.\n\n| | |\n| --- | --- |\n{}\n", path, synopsis, app.get_description(),
               rows);
    if (app.get_footer() != app.get_parent()->get_footer()) fmt::print("{}\n\n", app.get_footer());
  }
  for (CLI::App* command : commands) print_reference(*command, path + " " + command->get_name());
}

}  // namespace

void add_manual_command(Commands& commands) {
  commands.add_hidden(
      "manual", "Print the reference of commands, in Markdown",
      [](CLI::App& program, CommandContext&) { print_reference(program, program.get_name()); });
}

}  // namespace allot::cli
