#include <fmt/format.h>
#include <unistd.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/output_files.h"
#include "report/exports/exports.h"

namespace stallprof::cli {
namespace {

int ExportOtf2(const analysis::Selection& selection, const std::filesystem::path& output) {
  const std::filesystem::path anchor =
      output.extension() == ".otf2" ? output : output / "traces.otf2";
  for (const char* extension : {".otf2", ".def", ""}) {
    const std::filesystem::path part = std::filesystem::path(anchor).replace_extension(extension);
    if (std::error_code ignored; !std::filesystem::exists(part, ignored)) continue;
    return Fail(absl::AlreadyExistsError(
        fmt::format("{} exists already, and an OTF2 archive needs that name.\nGive -o another.",
                    part.string())));
  }
  absl::Status status = report::WriteOtf2(selection, anchor);
  status.Update(selection.status());
  if (!status.ok()) return Fail(status);
  std::cerr << fmt::format("Wrote {}.\n", anchor.string());
  return 0;
}

}  // namespace

int Export(const ExportOptions& options) {
  const bool is_otf2 = options.target == "otf2";
  if (is_otf2
          ? options.output == "-"
          : options.target != "folded" && options.output.empty() && isatty(STDOUT_FILENO) != 0) {
    PrintMessage(fmt::format("the export to {} is {}.\nName a place for it with -o.",
                             options.target, is_otf2 ? "several files" : "not text"));
    return kWrongUsage;
  }
  return WithSelection(
      options.selection, [&](const analysis::Selection& selection, const std::string& name) {
        report::WriteNotes(selection.catalog().notes, TerminalOf(STDERR_FILENO), std::cerr);
        if (is_otf2) {
          return ExportOtf2(selection,
                            options.output.empty() ? RunName(name) + "-otf2" : options.output);
        }
        return WriteOutput(options.output, [&](std::ostream& out) {
          (options.target == "folded"  ? report::WriteFolded
           : options.target == "pprof" ? report::WritePprof
                                       : report::WritePerfetto)(selection, out);
          return selection.status();
        });
      });
}

}  // namespace stallprof::cli
