// This process's environment variables, and the places that they and its executable stand for.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace stallprof::os {

std::optional<std::string> Variable(const char* name);

// The entries of a variable that has colons between them.
std::vector<std::string> PathList(const char* name);

// stallprof's folder under the XDG variable `name`, or else under `in_home`. Nothing without a
// home.
std::optional<std::filesystem::path> UserDirectory(const char* name, const char* in_home);

std::filesystem::path TemporaryRoot();  // TMPDIR or /tmp, as an absolute path.

std::filesystem::path OwnExecutable();
std::filesystem::path OwnFile(const char* name);  // In lib/stallprof, wherever that was moved.

}  // namespace stallprof::os
