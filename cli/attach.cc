#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/console.h"

namespace stallprof::cli {

int Attach(const AttachOptions& options) {
  collect::attach::AttachRequest request = options.request;
  if (options.duration) {
    request.duration_ns = ParseNanoseconds(*options.duration);
    if (request.duration_ns.value_or(0) == 0) {
      PrintError(fmt::format(
          "--duration '{}' is not a time above zero.\nGive one such as 10, 500ms or 1m30s.",
          *options.duration));
      return kWrongUsage;
    }
  }
  const absl::StatusOr<collect::attach::AttachResult> result =
      collect::attach::Attach(request, [&](const collect::attach::Attached& attached) {
        for (const std::string& warning : attached.warnings) PrintError(warning);
        if (options.quiet) return;
        PrintError(fmt::format("attached to {} ({}, {} thread{}); Ctrl-C detaches.", request.pid,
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
