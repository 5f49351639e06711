// The process that parses a user's binary, so that no file can crash or hang the agent. It has no
// privileges, and limits on its time and memory.
//
// It reads the file on its standard input, and writes the build ID and a newline to the socket on
// its standard output. If a byte comes back, it writes the digest.
#pragma once

#include <functional>
#include <string>

#include "os/files.h"

namespace stallprof::fleet {

// The first argument of stallprof that makes it the digester. It is no command for users.
constexpr const char* kDigesterArgument = "--digest-standard-input";

[[noreturn]] void BeDigester();

// Runs one. `place_for` takes the build ID, and gives a file for the digest, or none if it is not
// needed. False if the digester failed or took too long.
bool RunDigester(const os::Descriptor& binary,
                 const std::function<os::Descriptor(const std::string&)>& place_for);

}  // namespace stallprof::fleet
