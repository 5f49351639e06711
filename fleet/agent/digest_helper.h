// The process that parses a user's binary, so that no file can crash or hang the agent. It has no
// privileges, and limits on its time and memory.
//
// It reads the file on its standard input, and writes the build ID and a newline to the socket on
// its standard output. If a byte comes back, it writes the digest.
#pragma once

#include <functional>
#include <string>

#include "fleet/private_files.h"

namespace stallprof::fleet {

// The first argument of stallprof that makes it the helper. It is no command for users.
constexpr const char* kHelperArgument = "--digest-standard-input";

[[noreturn]] void BeDigestHelper();

// Runs one. `place_for` takes the build ID, and gives a file for the digest, or none if it is not
// needed. False if the helper failed or took too long.
bool RunDigestHelper(const Descriptor& binary,
                     const std::function<Descriptor(const std::string&)>& place_for);

}  // namespace stallprof::fleet
