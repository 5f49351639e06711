// A selection in the formats of other tools. docs/exports.md says what each holds.
#pragma once

#include <absl/status/status.h>

#include <filesystem>
#include <ostream>

#include "analysis/selection.h"

namespace stallprof::report {

// `root;...;leaf WEIGHT`, with weights in microseconds or in events.
void WriteFolded(const analysis::Selection& selection, std::ostream& out);

void WritePprof(const analysis::Selection& selection, std::ostream& out);
void WritePerfetto(const analysis::Selection& selection, std::ostream& out);

// `anchor` ends in .otf2. A file of definitions and a directory are made beside it.
absl::Status WriteOtf2(const analysis::Selection& selection, const std::filesystem::path& anchor);

}  // namespace stallprof::report
