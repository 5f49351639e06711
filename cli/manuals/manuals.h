// Manual pages and shell completion, from the definitions of the commands.
#pragma once

#include <string>

#include "cli/description.h"

namespace stallprof::cli {

// In roff: stallprof(1), and stallprof-COMMAND(1).
std::string MainManPage(const CommandDescription& program);
std::string CommandManPage(const CommandDescription& command);

std::string BashCompletion(const CommandDescription& program);
std::string ZshCompletion(const CommandDescription& program);

}  // namespace stallprof::cli
