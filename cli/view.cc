#include <fmt/format.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/output_files.h"
#include "report/page/page.h"
#include "report/units.h"

namespace stallprof::cli {
namespace {

int WritePage(const std::string& page, const std::string& output, const std::string& name) {
  const std::string path = output.empty() ? name + ".html" : output;
  const auto write = [&page](std::ostream& out) {
    out << page;
    return absl::OkStatus();
  };
  const int exit_code =
      output.empty() ? WriteUnderGuessableName(path, page) : WriteOutput(path, write);
  if (exit_code != 0 || path == "-") return exit_code;
  std::cerr << fmt::format("Wrote {} ({}). Open it in a browser, here or on another machine.\n",
                           report::Printable(path),
                           report::FormatBytes(static_cast<double>(page.size())));
  return 0;
}

}  // namespace

int View(const ViewOptions& options) {
  if (options.profiles.size() > 1) {
    const auto use = [&](const std::vector<analysis::ComparedRun>& runs,
                         const analysis::Filter& filter) {
      const absl::StatusOr<std::string> page = report::ComparisonPage(runs, filter);
      if (!page.ok()) return Fail(page.status());
      return WritePage(
          *page, options.output,
          RunName(options.profiles.front()) + "-vs-" + RunName(options.profiles.back()));
    };
    return WithRuns(options.profiles, options.selection, use);
  }
  SelectionOptions chosen = options.selection;
  if (!options.profiles.empty()) chosen.profile = options.profiles[0];
  return WithSelection(chosen, [&](const analysis::Selection& selection, const std::string& path) {
    const std::string page = report::ProfilePage(selection, RunName(path), options.has_source);
    if (!selection.status().ok()) return Fail(selection.status());
    return WritePage(page, options.output, RunName(path));
  });
}

}  // namespace stallprof::cli
