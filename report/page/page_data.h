#pragma once

#include <string>

#include "report/json_values.h"

namespace stallprof::report {

// Keeps the largest rows, and says so in a note.
Json TableJson(analysis::Table table, std::size_t most_rows = 1000);

std::string PageWith(const Json& data);

}  // namespace stallprof::report
