// What the JSON format and the viewer's data share.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "analysis/table.h"

namespace stallprof::report {

using Json = nlohmann::ordered_json;

Json ToJson(const analysis::Cell& cell);

// On one line. Broken UTF-8 is replaced.
std::string Dump(const Json& value);

}  // namespace stallprof::report
