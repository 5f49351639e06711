#include "cli/description.h"

#include <absl/strings/str_split.h>

#include "cli/parser.h"

namespace stallprof::cli {
namespace {

OptionDescription DescribeOption(const CLI::Option& option) {
  OptionDescription described{.help = option.get_description(),
                              .group = option.get_group(),
                              .is_required = option.get_required(),
                              .repeats = option.get_expected_max() > 1};
  for (const std::string& letter : option.get_snames()) described.flags.push_back("-" + letter);
  for (const std::string& name : option.get_lnames()) described.flags.push_back("--" + name);
  if (option.get_items_expected_max() == 0) return described;
  // CLI11 gives the choices only as a part of the type, as in ":{text,json}".
  const std::string type = option.get_type_name();
  if (const std::size_t open = type.find('{'); open != std::string::npos) {
    described.choices = absl::StrSplit(type.substr(open + 1, type.find('}') - open - 1), ',');
    described.value = "CHOICE";
  } else {
    described.value = described.flags.empty() ? option.get_name() : type;
  }
  return described;
}

CommandDescription DescribeCommand(Parser& parser, const CLI::App& command) {
  CommandDescription described{.name = command.get_name(),
                               .purpose = command.get_description(),
                               .remarks = command.get_footer(),
                               .takes_program = parser.ProgramOf(command.get_name()) != nullptr};
  for (const CLI::Option* option : command.get_options()) {
    described.options.push_back(DescribeOption(*option));
  }
  for (const CLI::App* inner : command.get_subcommands({})) {
    described.commands.push_back(DescribeCommand(parser, *inner));
  }
  return described;
}

}  // namespace

CommandDescription DescribeCommands() {
  Parser parser;
  return DescribeCommand(parser, parser.app);
}

}  // namespace stallprof::cli
