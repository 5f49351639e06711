#include "cli/command_line.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/console.h"
#include "cli/parser.h"
#include "fleet/agent/digester.h"

namespace stallprof::cli {
namespace {

// Everything from the first word that is no option of `run` belongs to the program, even if it
// looks like one of ours. Moves those words from `words` to the result.
std::vector<std::string> SplitOffProgram(const CLI::App& run, std::vector<std::string>& words) {
  const auto takes_value = [&run](const std::string& name) {
    const CLI::Option* option = run.get_option_no_throw(name);
    return option != nullptr && option->get_items_expected_max() > 0;
  };
  std::size_t at = 1;
  while (at < words.size() && words[at].starts_with('-') && words[at] != "--") {
    const std::string& word = words[at++];
    std::size_t letter = 1;  // In a cluster such as -qo, the first option that takes a value.
    while (letter < word.size() && !takes_value({'-', word[letter]})) ++letter;
    if (word.starts_with("--") ? takes_value(word) : letter + 1 == word.size()) ++at;
  }
  const auto options_end =
      words.begin() + std::min(static_cast<std::ptrdiff_t>(at), std::ssize(words));
  const bool has_dashes = options_end != words.end() && *options_end == "--";
  std::vector<std::string> command(options_end + (has_dashes ? 1 : 0), words.end());
  words.erase(options_end, words.end());
  return command;
}

}  // namespace

int RunCommandLine(std::vector<std::string> words) {
  if (words.size() == 1 && words[0] == fleet::kDigesterArgument) fleet::BeDigester();
  Parser parser;
  CLI::App& app = parser.app;
  const std::string verb = words.empty() ? "" : words[0];
  std::vector<std::string>* program = parser.ProgramOf(verb);
  if (program != nullptr) *program = SplitOffProgram(*app.get_subcommand(verb), words);
  const bool is_prefix = program != nullptr && verb != "calibrate";
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    PrintMessage(fmt::format("{}\nSee `stallprof {}--help`.", error.what(),
                             chosen.empty() ? "" : chosen[0]->get_name() + " "));
    return is_prefix ? kRunFailure : kWrongUsage;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return kWrongUsage;
  }
  if (is_prefix && program->empty()) {
    PrintMessage(
        fmt::format("no program was named.\nUse: stallprof {} [OPTIONS] PROGRAM [ARG]...", verb));
    return kRunFailure;
  }
  return parser.RunChosen();
}

}  // namespace stallprof::cli
