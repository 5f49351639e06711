// Files that only the operator may read, and that a crash leaves whole.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace stallprof::fleet {

// With its parents. One that exists must be this user's, and not writable by all.
absl::Status MakePrivateDirectory(const std::filesystem::path& path);

// Readers see the old file or the whole new one. A durable one survives a power cut.
absl::Status ReplaceFile(const std::filesystem::path& path, std::string_view content,
                         bool is_durable, unsigned mode = 0600);

}  // namespace stallprof::fleet
