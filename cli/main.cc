#include <exception>

#include "cli/command_line.h"
#include "cli/console.h"

int main(int count, char** arguments) {
  try {
    return stallprof::cli::RunCommandLine({arguments + 1, arguments + count});
  } catch (const std::exception& error) {
    stallprof::cli::PrintMessage(error.what());
    return stallprof::cli::kFailure;
  }
}
