#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "cli/manuals/manuals.h"

namespace stallprof::cli {
namespace {

bool IsPath(const std::string& value) {
  for (const char* kind : {"FILE", "DIR", "PROFILE", "BEFORE", "AFTER", "PATH"}) {
    if (absl::StrContains(value, kind)) return true;
  }
  return false;
}

// Adds the cases of `command`, whose words so far are `path`, to three shell `case` statements.
struct BashCases {
  std::string steps;   // What a word that is complete does.
  std::string values;  // What may follow a flag.
  std::string words;   // What else may come.

  void Add(const std::string& path, const CommandDescription& command) {
    std::vector<std::string> flags;
    for (const OptionDescription& option : command.options) {
      for (const std::string& flag : option.flags) {
        flags.push_back(flag);
        if (option.value.empty()) continue;
        values += fmt::format("    '{} {}') offered='{}' paths={:d} ;;\n", path, flag,
                              absl::StrJoin(option.choices, " "), IsPath(option.value));
        steps += fmt::format("      '{} {}') flag=$word ;;\n", path, flag);
      }
    }
    std::vector<std::string> names;
    for (const CommandDescription& inner : command.commands) {
      names.push_back(inner.name);
      steps += fmt::format("      '{0} {1}') path='{0} {1}' ;;\n", path, inner.name);
      Add(path + " " + inner.name, inner);
    }
    if (command.takes_program) {
      steps += fmt::format(
          "      '{0} --') program=$((i + 1)); break ;;\n      '{0} '[!-]*) program=$i; break ;;\n",
          path);
    }
    words += fmt::format("    '{} ') flags='{}' offered='{}' paths={:d} runs={:d} ;;\n", path,
                         absl::StrJoin(flags, " "), absl::StrJoin(names, " "), names.empty(),
                         command.takes_program);
  }
};

// Bash splits --view=data and time@f100 into three words each.
constexpr const char* kBashScript =
    R"(# Completion of stallprof for bash, generated from its command definitions.
_stallprof() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} path=stallprof flag='' program='' word i
  local flags='' offered='' paths=0 runs=0
  for ((i = 1; i < COMP_CWORD; i++)); do
    word=${{COMP_WORDS[i]}}
    if [[ $word == [=:@] ]]; then
      flag=${{flag:-rest}}
      continue
    elif [[ -n $flag ]]; then
      flag=''
      continue
    fi
    case "$path $word" in
{}    esac
  done
  COMPREPLY=()
  if [[ -n $program ]] && declare -F _command_offset >/dev/null; then
    _command_offset "$program"
    return
  fi
  case "$path $flag" in
{}{}  esac
  [[ $current != = ]] || current=''
  if [[ -n $program ]] && ((program < COMP_CWORD)); then
    runs=0
  elif [[ $current == -* && -z $flag ]]; then
    offered=$flags paths=0 runs=0
  fi
  mapfile -t COMPREPLY < <(
    compgen -W "$offered" -- "$current"
    ((!runs)) || [[ -z $current ]] || compgen -c -- "$current"
  )
  ((!paths)) || compopt -o default 2>/dev/null
  return 0
}}
complete -F _stallprof stallprof
)";

std::string InZshQuotes(const std::string& text) {
  return absl::StrReplaceAll(text, {{"'", "'\\''"}, {"[", "\\["}, {"]", "\\]"}, {":", "\\:"}});
}

std::string ZshValue(const OptionDescription& option) {
  const std::string action = !option.choices.empty()
                                 ? "(" + absl::StrJoin(option.choices, " ") + ")"
                             : IsPath(option.value)  ? "_files"
                             : option.value == "PID" ? "_pids"
                                                     : " ";
  return fmt::format(":{}:{}", InZshQuotes(option.value), action);
}

// The function `name`, after those of the commands inside it.
std::string ZshFunctions(const std::string& name, const CommandDescription& command) {
  std::string specifications;
  for (const OptionDescription& option : command.options) {
    const char* repeats = option.repeats ? "*" : "";
    if (option.flags.empty()) {
      specifications += fmt::format(" \\\n    '{}{}'", repeats, ZshValue(option));
    }
    for (const std::string& flag : option.flags) {
      const bool has_value = !option.value.empty();
      const char* joint = !has_value ? "" : flag.starts_with("--") ? "=" : "+";
      specifications += fmt::format(" \\\n    '{}{}{}[{}]{}'", repeats, flag, joint,
                                    InZshQuotes(option.help), has_value ? ZshValue(option) : "");
    }
  }
  if (command.takes_program) specifications += " \\\n    '(-)*::program:_normal'";
  if (command.commands.empty()) {
    return fmt::format("{}() {{\n  _arguments -S{}\n}}\n\n", name, specifications);
  }
  std::string inner_functions;
  std::string names;
  for (const CommandDescription& inner : command.commands) {
    inner_functions += ZshFunctions(name + "_" + inner.name, inner);
    names += fmt::format("    '{}:{}'\n", inner.name, InZshQuotes(inner.purpose));
  }
  return inner_functions + fmt::format(R"({0}() {{
  local context state state_descr line
  local -A opt_args
  local -a names=(
{1}  )
  _arguments{2} \
    '(-): :->name' '(-)*:: :->rest' && return
  case $state in
    name) _describe command names ;;
    rest) (( $+functions[{0}_$line[1]] )) && {0}_$line[1] ;;
  esac
}}

)",
                                       name, names, specifications);
}

}  // namespace

std::string BashCompletion(const CommandDescription& program) {
  BashCases cases;
  cases.Add(program.name, program);
  return fmt::format(fmt::runtime(kBashScript), cases.steps, cases.values, cases.words);
}

std::string ZshCompletion(const CommandDescription& program) {
  return "#compdef stallprof\n# Generated from stallprof's command definitions.\n\n" +
         ZshFunctions("_stallprof", program) + "_stallprof \"$@\"\n";
}

}  // namespace stallprof::cli
