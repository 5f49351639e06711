#include "os/environment.h"

#include <absl/strings/str_split.h>

#include <cstdlib>

namespace stallprof::os {

namespace fs = std::filesystem;

std::optional<std::string> Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

std::vector<std::string> PathList(const char* name) {
  const std::string list = Variable(name).value_or("");
  return absl::StrSplit(list, ':', absl::SkipEmpty());
}

std::optional<fs::path> UserDirectory(const char* name, const char* in_home) {
  fs::path parent = Variable(name).value_or("");
  if (!parent.is_absolute()) parent = fs::path(Variable("HOME").value_or("")) / in_home;
  return parent.is_absolute() ? std::optional(parent / "stallprof") : std::nullopt;
}

fs::path TemporaryRoot() {
  const std::string chosen = Variable("TMPDIR").value_or("");
  std::error_code ignored;
  return chosen.empty() ? "/tmp" : fs::absolute(chosen, ignored);
}

fs::path OwnExecutable() {
  std::error_code ignored;
  return fs::read_symlink("/proc/self/exe", ignored);
}

fs::path OwnFile(const char* name) {
  return OwnExecutable().parent_path().parent_path() / "lib/stallprof" / name;
}

}  // namespace stallprof::os
