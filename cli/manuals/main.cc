// Usage: write_manuals DIR
// Writes the manual pages and the completion scripts into DIR, laid out as under share/.
#include <filesystem>
#include <fstream>
#include <iostream>

#include "cli/manuals/manuals.h"

namespace {

void WriteManual(const std::filesystem::path& path, const std::string& text) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(path);
  file << text << std::flush;
}

}  // namespace

int main(int count, char** arguments) {
  namespace cli = stallprof::cli;
  if (count != 2) return 2;
  try {
    const std::filesystem::path share = arguments[1];
    const cli::CommandDescription program = cli::DescribeCommands();
    for (const cli::CommandDescription& command : program.commands) {
      WriteManual(share / "man/man1" / ("stallprof-" + command.name + ".1"),
                  cli::CommandManPage(command));
    }
    WriteManual(share / "bash-completion/completions/stallprof", cli::BashCompletion(program));
    WriteManual(share / "zsh/site-functions/_stallprof", cli::ZshCompletion(program));
    WriteManual(share / "man/man1/stallprof.1", cli::MainManPage(program));
  } catch (const std::exception& error) {
    std::cerr << "cannot write the manuals: " << error.what() << '\n';
    return 1;
  }
}
