// Renders tables and exports. Names from the user's program stay plain text in each.
#pragma once

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/amounts.h"
#include "analysis/diff/diff.h"
#include "analysis/selection.h"
#include "analysis/table.h"

namespace stallprof::report {

struct Terminal {
  std::size_t width;
  bool colour;
};

std::string Heading(const analysis::Column& column);

// Names are shortened to fit the width.
void WriteText(const analysis::Table& table, const Terminal& terminal, std::ostream& out);
void WriteNotes(const std::vector<std::string>& notes, const Terminal& terminal, std::ostream& out);

// `profile_name` is what the user would type to open the profile again.
void WriteFirstScreen(const analysis::Selection& selection, const std::string& profile_name,
                      const Terminal& terminal, std::ostream& out);

void WriteJson(std::string_view view, const analysis::Table& table,
               const analysis::Selection& selection, std::ostream& out);
void WriteDiffJson(std::string_view view, const analysis::Difference& difference,
                   const profile::Profile& before, const profile::Profile& after,
                   std::ostream& out);
// For a table that has no profile behind it, with any keys before the rows.
void WriteJson(std::string_view view,
               const std::vector<std::pair<std::string, analysis::Cell>>& head,
               const analysis::Table& table, std::ostream& out);

// RFC 4180. Text that a spreadsheet would run as a formula gets an apostrophe in front.
void WriteCsv(const analysis::Table& table, std::ostream& out);

// `word` as a shell would take it.
using analysis::ShellQuoted;

}  // namespace stallprof::report
