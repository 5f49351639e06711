// The commands and their options as plain data, for the manuals.
#pragma once

#include <string>
#include <vector>

namespace stallprof::cli {

struct OptionDescription {
  std::vector<std::string> flags;  // Such as -o and --output. None for an operand.
  std::string value;               // What it takes, such as DIR. Empty for a switch.
  std::vector<std::string> choices;
  std::string help;
  std::string group;
  bool is_required = false;
  bool repeats = false;
};

struct CommandDescription {
  std::string name;
  std::string purpose;
  std::string remarks;
  bool takes_program = false;  // A program and its arguments follow the options.
  std::vector<OptionDescription> options;
  std::vector<CommandDescription> commands;
};

CommandDescription DescribeCommands();

}  // namespace stallprof::cli
