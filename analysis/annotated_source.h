// One function's source, with the cost of each line.
#pragma once

#include <optional>

#include "analysis/selection.h"
#include "analysis/source_text.h"
#include "analysis/table.h"

namespace stallprof::analysis {

// Adds a note if the file is missing, or newer than the run.
std::optional<SourceText> ReadSource(const Selection& selection, profile::Id file,
                                     std::vector<std::string>& notes);

// In the order of the file. Nothing unless --function names a single function that has lines.
std::optional<Table> AnnotatedSource(const Selection& selection);

// Adds the column `text` to the rows of the lines view: the source of that function's lines.
void AddSourceText(const Selection& selection, Table& lines);

}  // namespace stallprof::analysis
