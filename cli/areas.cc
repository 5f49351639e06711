#include "analysis/areas/areas_view.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/output_files.h"

namespace stallprof::cli {

int Areas(const AreasOptions& options) {
  if (std::error_code ignored; std::filesystem::is_regular_file(options.output, ignored)) {
    PrintMessage(options.output + " exists, and may have been edited.\nGive -o another name.");
    return kFailure;
  }
  return WithSelection(options.selection,
                       [&](const analysis::Selection& selection, const std::string&) {
                         return WriteOutput(options.output, [&](std::ostream& out) {
                           analysis::WriteStartingAreas(selection, options.depth, out);
                           return selection.status();
                         });
                       });
}

}  // namespace stallprof::cli
