#include <unistd.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/console.h"
#include "diagnose/event_table.h"

namespace stallprof::cli {

int Events(const EventsOptions& options) {
  const absl::StatusOr<diagnose::EventList> list =
      diagnose::ListEvents({options.patterns, options.cpu, options.format == "text"},
                           events::ThisMachine(), events::FindMetricFiles());
  if (!list.ok()) {
    PrintMessage(list.status());
    return absl::IsInvalidArgument(list.status()) ? kWrongUsage : kFailure;
  }
  if (options.format == "text") {
    diagnose::WriteEventText(*list, TerminalOf(STDOUT_FILENO), std::cout);
  } else {
    PrintForScripts(options.format, "events", {{"cpu", list->cpu}}, diagnose::EventTable(*list));
  }
  return FinishOutput(std::cout, "standard output");
}

}  // namespace stallprof::cli
