#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "cli/manuals/manuals.h"

namespace stallprof::cli {
namespace {

// The leading \& keeps a line that starts with a dot from being taken for a request.
std::string Roff(const std::string& text) {
  return "\\&" +
         absl::StrReplaceAll(
             text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"`", "\\(ga"}, {"\n", "\n\\&"}});
}

std::string Head(const std::string& name, const std::string& purpose) {
  return fmt::format(
      ".TH {} 1 \"\" \"stallprof {}\" \"stallprof manual\"\n.nh\n.ad l\n.SH NAME\n{} \\- {}\n",
      absl::AsciiStrToUpper(name), STALLPROF_VERSION, name, purpose);
}

std::string Synopsis(const std::string& words, const CommandDescription& command) {
  std::string line = "[OPTIONS]";
  for (const OptionDescription& option : command.options) {
    if (option.flags.empty()) {
      line += option.is_required ? " " + option.value : " [" + option.value + "]";
      if (option.repeats) line += "...";
    } else if (option.is_required) {
      line += fmt::format(" {} {}", option.flags[0], option.value);
    }
  }
  if (command.takes_program) line += " [--] PROGRAM [ARG]...";
  return fmt::format(".B {}\n{}\n.br\n", words, Roff(line));
}

std::string OptionList(const CommandDescription& command) {
  std::string list;
  for (const OptionDescription& option : command.options) {
    list += ".TP\n";
    if (!option.flags.empty()) {
      list += fmt::format("\\fB{}\\fR ", Roff(absl::StrJoin(option.flags, ", ")));
    }
    list += fmt::format("\\fI{}\\fR\n{}\n", Roff(option.value), Roff(option.help));
    if (!option.choices.empty()) {
      list += fmt::format(".br\n{}\n", Roff("One of: " + absl::StrJoin(option.choices, ", ")));
    }
  }
  return list;
}

constexpr const char* kClosingSections = R"(.SH EXIT STATUS
.B run
and
.B simulate
end as the program did; before it starts they use 125, 126 and 127, as
.BR env (1)
does.
Other commands use 0, 1 for a failure and 2 for wrong usage, and
.B diff \-\-fail\-above
uses 3 for a regression.
.SH ENVIRONMENT
.TP
.B STALLPROF_METRICS_PATH
Folders of your own metric files, with colons between them.
.TP
.B STALLPROF_BUILD_THREADS
How many threads build a profile.
.TP
.B NO_COLOR
If it is set, text has no colour.
.SH SEE ALSO
The manual, in
.I share/doc/stallprof
under the prefix of the installation.
)";

}  // namespace

std::string MainManPage(const CommandDescription& program) {
  std::string page = Head(program.name, program.purpose) +
                     ".SH SYNOPSIS\n.B stallprof\nCOMMAND [OPTIONS]\n.SH DESCRIPTION\n"
                     "Put\n.B stallprof run\nbefore a program to profile it. It needs no rebuild, "
                     "no root and no hardware counters.\n.SH COMMANDS\n";
  for (const CommandDescription& command : program.commands) {
    page += fmt::format(".TP\n.BR stallprof\\-{} (1)\n{}\n", command.name, Roff(command.purpose));
  }
  return page + ".SH OPTIONS\n" + OptionList(program) + kClosingSections;
}

std::string CommandManPage(const CommandDescription& command) {
  const std::string words = "stallprof " + command.name;
  std::string page = Head("stallprof-" + command.name, command.purpose) + ".SH SYNOPSIS\n";
  if (command.commands.empty()) page += Synopsis(words, command);
  for (const CommandDescription& inner : command.commands) {
    page += Synopsis(words + " " + inner.name, inner);
  }
  page += fmt::format(".SH DESCRIPTION\n{}.\n", Roff(command.purpose));
  if (!command.remarks.empty()) page += fmt::format(".PP\n{}\n", Roff(command.remarks));
  page += ".SH OPTIONS\n" + OptionList(command);
  for (const CommandDescription& inner : command.commands) {
    page += fmt::format(".SS {} {}\n{}.\n{}", words, inner.name, Roff(inner.purpose),
                        OptionList(inner));
  }
  return page + ".SH SEE ALSO\n.BR stallprof (1)\n";
}

}  // namespace stallprof::cli
