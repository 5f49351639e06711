#pragma once

#include <string>
#include <vector>

namespace stallprof::cli {

// Runs the command that `words` name, and returns the exit code.
int RunCommandLine(std::vector<std::string> words);

}  // namespace stallprof::cli
