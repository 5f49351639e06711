#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/times.h"

namespace stallprof::cli {

int Attach(const AttachOptions& options) {
  collect::attach::AttachRequest request = options.request;
  const absl::StatusOr<std::optional<std::int64_t>> duration = ParseDuration(options.duration);
  if (!duration.ok()) return Fail(duration.status(), kWrongUsage);
  request.duration_ns = *duration;
  const absl::StatusOr<collect::attach::AttachResult> result =
      collect::attach::Attach(request, [&](const collect::attach::Attached& attached) {
        for (const std::string& warning : attached.warnings) PrintMessage(warning);
        if (options.quiet) return;
        PrintMessage(fmt::format("attached to {} ({}, {} thread{}); Ctrl-C detaches.", request.pid,
                                 attached.program, attached.threads,
                                 attached.threads == 1 ? "" : "s"));
      });
  if (!result.ok() || !result->written.ok()) {
    return Fail(result.ok() ? result->written : result.status());
  }
  if (!options.quiet) PrintFirstScreen(result->directory);
  return 0;
}

}  // namespace stallprof::cli
