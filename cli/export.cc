#include <unistd.h>

#include <fstream>
#include <iostream>

#include "cli/commands.h"
#include "cli/console.h"

namespace stallprof::cli {

int Export(const ExportOptions& options) {
  return WithSelection(options.selection, [&options](const analysis::Selection& selection,
                                                     const std::string& /*name*/) {
    report::WriteNotes(selection.catalog().notes, TerminalOf(STDERR_FILENO), std::cerr);
    const bool to_file = !options.output.empty() && options.output != "-";
    std::ofstream file;
    if (to_file) file.open(options.output);
    std::ostream& out = to_file ? file : std::cout;
    if (out) report::WriteFolded(selection, out);
    return FinishOutput(out, to_file ? options.output : "standard output");
  });
}

}  // namespace stallprof::cli
