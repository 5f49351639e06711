// Records a running process for a while. docs/attach.md says what is kept.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace stallprof::collect::attach {

struct AttachRequest {
  int pid = 0;
  std::vector<std::string> events;  // As given to -e.
  std::filesystem::path directory;  // Empty for the default.
  std::optional<std::int64_t> duration_ns;
};

struct Attached {
  std::string program;
  std::size_t threads;
  std::vector<std::string> warnings;
};

struct AttachResult {
  std::filesystem::path directory;
  absl::Status written;  // What came before a failure is there all the same.
};

// Ends with the duration, the process, SIGINT, SIGTERM or SIGHUP. Calls `on_attached` once sampling
// is under way. It fails only before that, and then leaves nothing behind.
absl::StatusOr<AttachResult> Attach(const AttachRequest& request,
                                    absl::FunctionRef<void(const Attached&)> on_attached);

}  // namespace stallprof::collect::attach
