// Numbers as sentences and tables give them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stallprof::analysis {

std::string FormatCount(std::int64_t count);  // 9,920
std::string FormatBytes(double bytes);        // 412 MB, in powers of 1000
std::string FormatSeconds(double seconds);    // 12.4 s
std::string FormatPercent(double share);      // 35%, or 3.5% below ten
std::string Counted(std::int64_t count, std::string_view one, std::string_view many);  // 2 ranks

// For a command that the user may paste.
std::string ShellQuoted(const std::string& word);

}  // namespace stallprof::analysis
