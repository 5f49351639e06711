#include "fleet/agent/agent.h"

#include <cstdlib>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/times.h"

namespace stallprof::cli {

int Agent(const AgentOptions& options) {
  const absl::StatusOr<std::optional<std::int64_t>> duration = ParseDuration(options.duration);
  if (!duration.ok()) return Fail(duration.status(), kWrongUsage);
  absl::StatusOr<fleet::Settings> settings =
      fleet::ReadSettings(options.store.settings_file, options.store.stores);
  if (!settings.ok()) return Fail(settings.status());
  if (!options.user.empty() || !options.cgroup.empty()) {
    settings->user = options.user;
    settings->cgroup = options.cgroup;
  }
  const absl::Status status =
      fleet::RunAgent(*settings, *duration, [](const std::string& text) { PrintMessage(text); });
  std::_Exit(status.ok() ? 0 : Fail(status));
}

}  // namespace stallprof::cli
